#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The bits of an integer or a float. An index has 64.
inline unsigned widthOf(Type type) {
  return type.isIntOrFloat() ? type.getIntOrFloatBitWidth() : 64;
}

/// Bounds the results of scalar integer arithmetic, with MLIR's rules for each
/// op. A value about which nothing is assumed can be anything.
class IntegerRanges {
public:
  struct Range {
    int64_t least, most;
  };

  /// All assumptions must come before the first question.
  void assume(Value value, Range range);
  Range rangeOf(Value value);
  std::optional<int64_t> constantOf(Value value);

private:
  ConstantIntRanges infer(Value value);

  DenseMap<Value, ConstantIntRanges> known;
};

/// Whether two scalars are the same pure ops on the same values.
bool areComputedAlike(Value a, Value b);

} // namespace tpuc

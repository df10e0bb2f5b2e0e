#pragma once

/// Finds out which bits of an input a value in a generic's body is made of,
/// whatever masks, shifts and conversions spell that.

#include "compiler/ir/Machine.h"

namespace tpuc {

/// A value that is one 4-bit field of an input's element. At index i of an
/// iteration dimension it is field `first + i * step`, counted from the least
/// significant one.
struct Field {
  int64_t first = 0, step = 0;
  /// Whether the value repeats the field's top bit, rather than adding zeros.
  bool isSigned = false;

  static std::optional<Field> of(Value value, BlockArgument input,
                                 unsigned iterDim, int64_t extent);
};

} // namespace tpuc

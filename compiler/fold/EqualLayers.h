#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// A range of a block's ops in which each does what the one a `period` earlier
/// does. Their operands are the same values, or results that also lie a period
/// apart, or two arguments of one kind.
struct EqualLayers {
  int64_t first = 0, end = 0, period = 0;

  /// The longest such range among the ops that have no `LayerTag`, if it has at
  /// least `leastLayers` periods and a product in each.
  static std::optional<EqualLayers>
  find(func::FuncOp entry, ArrayRef<Operation *> ops, int64_t leastLayers);
};

/// Whether two lists of attributes of arguments or results differ only in
/// names, and in what no pass reads.
bool areMarkedAlike(DictionaryAttr a, DictionaryAttr b);

/// It ignores operands and locations.
bool haveEqualRegions(Operation *a, Operation *b);

} // namespace tpuc

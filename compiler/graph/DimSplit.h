#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

struct DimSplit {
  unsigned iterDim;
  int64_t innerExtent;

  bool operator==(const DimSplit &) const = default;
};

/// Replaces a generic, whose maps are projected permutations, by one in which
/// an iteration dimension has become two.
linalg::GenericOp splitDim(linalg::GenericOp generic, DimSplit split);

} // namespace tpuc

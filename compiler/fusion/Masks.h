#pragma once

/// Finds the tensors that attention's masks are built from, so that passes can
/// compute them again where they are applied.

#include "compiler/analysis/ConstantPatterns.h"

namespace tpuc {

class Masks {
public:
  explicit Masks(func::FuncOp entry);

  /// Whether something that varies with the index is known of the tensor's
  /// elements.
  bool followsFromIndices(Value tensor);
  /// Whether the tensor bears on attention's scores other than through a matrix
  /// product. Those scores may lie in a loop that captures it.
  bool reachesScores(Value tensor) const;
  /// Whether the tensor costs nothing to make again, as a view or a splat does,
  /// or else its op tells something about a mask that its value would not.
  bool isWorthRemaking(Value tensor);

private:
  DenseSet<Operation *> scoreOps;
  BandedMatrices matrices;
};

} // namespace tpuc

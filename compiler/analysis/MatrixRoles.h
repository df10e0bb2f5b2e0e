#pragma once

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Reductions.h"

namespace tpuc {

/// How a contraction should meet the MXU, which decides its operands' layouts.
struct MatrixRoles {
  OpOperand *weights = nullptr;
  OpOperand *rows = nullptr;
  /// The iteration dimensions that lie along the array's height and width, or
  /// -1.
  int64_t depthDim = -1;
  int64_t columnDim = -1;
  /// A filter tap that can join a shallow `depthDim`, or -1.
  int64_t foldedTap = -1;
  bool rowsNeedCopy = false;
  bool weightsNeedCopy = false;
  /// Whether the weights' depth is innermost. A tile then loads column by
  /// column, which is quicker if it has few.
  bool weightsAreTransposed = false;

  /// The roles with the least estimated time, copies included.
  static MatrixRoles choose(const Target &target, linalg::GenericOp generic,
                            const Contraction &contraction);
};

} // namespace tpuc

#pragma once

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Reductions.h"

namespace tpuc {

/// Which of a contraction's iteration dimensions go along the MXU's depth and
/// width. That decides how its operands must be laid out.
struct MatrixRoles {
  OpOperand *weights = nullptr;
  OpOperand *rows = nullptr;
  /// The iteration dimensions that lie along the array's height and width, or
  /// -1.
  int64_t depthDim = -1;
  int64_t columnDim = -1;
  /// A dimension of a convolution's filter that is merged into the depth,
  /// because the channels alone would leave most of the array empty, or -1.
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

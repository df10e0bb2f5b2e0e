#pragma once

/// The three ways to run a linalg op on blocks. Each builds its code before the
/// op, which the caller then erases. A fast tier may decline, and says why.

#include "compiler/codegen/Blocks.h"

namespace tpuc {

/// Empty if the tier did the work.
using Refusal = std::string;

/// Takes over a zero fill of the result that comes just before the op.
Refusal lowerToMatrix(linalg::LinalgOp op, const LoopNest &nest);
Refusal lowerToVector(linalg::LinalgOp op, const LoopNest &nest);
/// Loops on the scalar unit, right for any op.
LogicalResult lowerToScalar(linalg::LinalgOp op, const LoopNest &nest);

} // namespace tpuc

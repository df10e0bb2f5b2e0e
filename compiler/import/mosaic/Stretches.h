#pragma once

#include "compiler/ir/Kernel.h"

namespace tpuc::mosaic {

/// Leaves to the scalar unit the tensors of one element that follow from
/// scalars alone, as indices and conditions from PyTorch do.
void scalarize(mlir::Region &region);

/// Moves the body's work on tensors into functions. Each is called just before
/// the first op that needs it, or before a copy, a wait, a loop or a branch
/// that its author put after it.
mlir::LogicalResult outlineStretches(kernel::FuncOp function,
                                     mlir::SymbolTable &symbols);

} // namespace tpuc::mosaic

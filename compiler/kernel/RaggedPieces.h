#pragma once

#include "compiler/builders/Scalars.h"
#include "compiler/fusion/RaggedProduct.h"

namespace tpuc {

/// Calls, at the builder, a new kernel that cuts the op's groups into pieces on
/// the scalar unit. Its results are the number of pieces and their table.
kernel::CallOp cutIntoPieces(OpBuilder &builder, kernel::RaggedProductOp op,
                             const RaggedProduct &product,
                             const Blocking &blocking, StringRef name);

/// Reads from the table, once that is in SMEM. The pieces before the first and
/// after the last have a group number, which is -1.
Value loadPieceField(const Scalars &s, Value table, Value piece,
                     RaggedProduct::PieceField field);

/// The attribute of a block that holds all of a tensor of this shape.
kernel::BlockAttr wholeBlockOf(MLIRContext *context, kernel::Role role,
                               ArrayRef<int64_t> shape);

} // namespace tpuc

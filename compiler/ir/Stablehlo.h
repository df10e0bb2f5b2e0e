#pragma once

#include "compiler/ir/Upstream.h"

namespace tpuc {

/// Each element of the result follows from the operands' at its index.
template <typename Op>
struct Pointwise : mlir::OpTrait::TraitBase<Op, Pointwise> {};

} // namespace tpuc

namespace tpuc::stablehlo {

/// `%a, %b : type`, `%p, %a, %b : predicate, type`, or with a function type.
mlir::ParseResult parseElementwise(mlir::OpAsmParser &parser,
                                   mlir::OperationState &state);
void printElementwise(mlir::OpAsmPrinter &printer, mlir::Operation *op);

} // namespace tpuc::stablehlo

#include "compiler/ir/ChloDialect.h.inc"
#include "compiler/ir/SdyDialect.h.inc"
#include "compiler/ir/StablehloDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/ir/StablehloAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/ir/StablehloTypes.h.inc"

#define GET_OP_CLASSES
#include "compiler/ir/StablehloOps.h.inc"

#pragma once

#include "compiler/Upstream.h"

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

#include "compiler/dialects/ChloDialect.h.inc"
#include "compiler/dialects/SdyDialect.h.inc"
#include "compiler/dialects/StablehloDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/dialects/StablehloAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/dialects/StablehloTypes.h.inc"

#define GET_OP_CLASSES
#include "compiler/dialects/StablehloOps.h.inc"

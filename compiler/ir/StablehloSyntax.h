#pragma once

/// The custom directives of the ops' assembly formats.

#include "compiler/ir/Stablehlo.h"

namespace tpuc {

using namespace mlir;
using stablehlo::ChoiceAttr;
using stablehlo::RecordAttr;

/// `LT`
ParseResult parseCase(AsmParser &parser, ChoiceAttr &choice, StringRef kind);
void printCase(AsmPrinter &printer, Operation *op, ChoiceAttr choice,
               StringRef kind);
inline ParseResult parseOrdering(AsmParser &parser, ChoiceAttr &choice) {
  return parseCase(parser, choice, "comparison_type");
}
inline void printOrdering(AsmPrinter &printer, Operation *op,
                          ChoiceAttr choice) {
  printCase(printer, op, choice, "");
}

/// `[DEFAULT, HIGHEST]`
ParseResult parsePrecisions(OpAsmParser &parser, ArrayAttr &precisions);
void printPrecisions(OpAsmPrinter &printer, Operation *op,
                     ArrayAttr precisions);

/// `tuple<A, B>`, which gives the operands' types too.
ParseResult parseTupleType(OpAsmParser &parser, SmallVectorImpl<Type> &members,
                           Type &tuple);
void printTupleType(OpAsmPrinter &printer, Operation *op, TypeRange members,
                    Type tuple);

/// `<name = [1, 2], name = 3>`
ParseResult parseRecord(AsmParser &parser, RecordAttr &record, StringRef kind);
void printRecord(AsmPrinter &printer, RecordAttr record);

/// `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`. The record has the fields
/// "input", "kernel" and "output": the positions of b (or i), of f (or o), and
/// of each spatial dimension.
ParseResult parseConvDimensions(AsmParser &parser, RecordAttr &dimensions);
void printConvDimensions(AsmPrinter &printer, Operation *op,
                         RecordAttr dimensions);

/// `{stride = [2, 2], pad = [[0, 1], [0, 1]], ...}`
ParseResult parseWindow(OpAsmParser &parser, DenseI64ArrayAttr &strides,
                        DenseIntElementsAttr &padding,
                        DenseI64ArrayAttr &lhsDilation,
                        DenseI64ArrayAttr &rhsDilation,
                        DenseBoolArrayAttr &reversal);
void printWindow(OpAsmPrinter &printer, Operation *op,
                 DenseI64ArrayAttr strides, DenseIntElementsAttr padding,
                 DenseI64ArrayAttr lhsDilation, DenseI64ArrayAttr rhsDilation,
                 DenseBoolArrayAttr reversal);

/// `, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = ...`
ParseResult parseDotOptions(OpAsmParser &parser, RecordAttr &dimensions,
                            ArrayAttr &precision, RecordAttr &algorithm);
void printDotOptions(OpAsmPrinter &printer, Operation *op,
                     RecordAttr dimensions, ArrayAttr precision,
                     RecordAttr algorithm);

/// `[0:4, 1:8:2]`
ParseResult parseRanges(OpAsmParser &parser, DenseI64ArrayAttr &starts,
                        DenseI64ArrayAttr &limits, DenseI64ArrayAttr &strides);
void printRanges(OpAsmPrinter &printer, Operation *op, DenseI64ArrayAttr starts,
                 DenseI64ArrayAttr limits, DenseI64ArrayAttr strides);

/// `%a, %b,`
ParseResult
parseLeadingOperands(OpAsmParser &parser,
                     SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands);
void printLeadingOperands(OpAsmPrinter &printer, Operation *op,
                          OperandRange operands);

/// One type for both, or a function type.
ParseResult parseShortSignature(OpAsmParser &parser, Type &operand,
                                Type &result);
void printShortSignature(OpAsmPrinter &printer, Operation *op, Type operand,
                         Type result);

/// `e5m10`
ParseResult parseFormat(OpAsmParser &parser, IntegerAttr &exponent,
                        IntegerAttr &mantissa);
void printFormat(OpAsmPrinter &printer, Operation *op, IntegerAttr exponent,
                 IntegerAttr mantissa);

/// `@name`
ParseResult parseSymbol(OpAsmParser &parser, StringAttr &name);
void printSymbol(OpAsmPrinter &printer, Operation *op, StringAttr name);

/// `(%a: type) { ... }`
ParseResult parseBody(OpAsmParser &parser, Region &body);
void printBody(OpAsmPrinter &printer, Operation *op, Region &body);

/// Anything in brackets or braces, kept as text.
ParseResult parseVerbatim(AsmParser &parser, Attribute &text);
void printVerbatim(AsmPrinter &printer, Operation *op, Attribute text);

} // namespace tpuc

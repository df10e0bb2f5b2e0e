#include "compiler/ir/Stablehlo.h"

#include "compiler/ir/StablehloSyntax.h"

#include "compiler/ir/ChloDialect.cpp.inc"
#include "compiler/ir/SdyDialect.cpp.inc"
#include "compiler/ir/StablehloDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/ir/StablehloAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "compiler/ir/StablehloTypes.cpp.inc"

#define GET_OP_CLASSES
#include "compiler/ir/StablehloOps.cpp.inc"

namespace tpuc {

/// One .td file defines three dialects; each takes the ops with its prefix.
template <typename... Ops>
static void addOwnOps(Dialect &dialect) {
  ((Ops::getOperationName().split('.').first == dialect.getNamespace()
        ? RegisteredOperationName::insert<Ops>(dialect)
        : void()),
   ...);
}

static void addOps(Dialect &dialect) {
  addOwnOps<
#define GET_OP_LIST
#include "compiler/ir/StablehloOps.cpp.inc"
      >(dialect);
}

void chlo::ChloDialect::initialize() { addOps(*this); }

Attribute chlo::ChloDialect::parseAttribute(DialectAsmParser &parser,
                                            Type type) const {
  return getContext()
      ->getOrLoadDialect<stablehlo::StablehloDialect>()
      ->parseAttribute(parser, type);
}

void sdy::SdyDialect::initialize() { addOps(*this); }

/// Kept as text, which `partition` reads.
Attribute sdy::SdyDialect::parseAttribute(DialectAsmParser &parser,
                                          Type /*type*/) const {
  StringRef kind;
  Attribute text;
  if (parser.parseKeyword(&kind) || parseVerbatim(parser, text))
    return {};
  return text;
}

namespace stablehlo {

void StablehloDialect::initialize() {
  addOps(*this);
  addAttributes<ChoiceAttr, RecordAttr>();
  addTypes<TokenType>();
}

Attribute StablehloDialect::parseAttribute(DialectAsmParser &parser,
                                           Type /*type*/) const {
  StringRef kind;
  if (parser.parseKeyword(&kind))
    return {};
  // Bounds on dynamic dimensions, and hints that change no value.
  if (Attribute text; kind == "bounds" || kind == "type_extensions" ||
                      kind == "result_accuracy_mode")
    return parseVerbatim(parser, text) ? Attribute() : text;
  RecordAttr record;
  if (kind == "conv")
    return parser.parseLess() || parseConvDimensions(parser, record) ||
                   parser.parseGreater()
               ? Attribute()
               : record;
  if (*parser.getCurrentLocation().getPointer() == '<')
    return parseRecord(parser, record, kind) ? Attribute() : record;
  ChoiceAttr choice;
  return parseCase(parser, choice, kind) ? Attribute() : choice;
}

void StablehloDialect::printAttribute(Attribute attribute,
                                      DialectAsmPrinter &printer) const {
  if (auto choice = dyn_cast<ChoiceAttr>(attribute)) {
    printer << choice.getKind() << ' ' << choice.getValue();
    return;
  }
  auto record = cast<RecordAttr>(attribute);
  printer << record.getKind();
  if (record.getKind() != "conv")
    return printRecord(printer, record);
  printer << '<';
  printConvDimensions(printer, nullptr, record);
  printer << '>';
}

ArrayRef<int64_t> RecordAttr::list(StringRef name) const {
  auto field = getFields().getAs<DenseI64ArrayAttr>(name);
  return field ? field.asArrayRef() : ArrayRef<int64_t>();
}

int64_t RecordAttr::number(StringRef name) const {
  auto field = getFields().getAs<IntegerAttr>(name);
  return field ? field.getValue().trySExtValue().value_or(-1) : 0;
}

ParseResult parseElementwise(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseOperandList(operands) ||
      parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonTypeList(types))
    return failure();
  if (auto function = dyn_cast<FunctionType>(types.back())) {
    state.addTypes(function.getResults());
    types.assign(function.getInputs().begin(), function.getInputs().end());
  } else {
    state.addTypes(types.back());
    // The operands of `complex` have the type of its result's parts.
    auto tensor = dyn_cast<RankedTensorType>(types.back());
    auto complex = dyn_cast<ComplexType>(getElementTypeOrSelf(types.back()));
    if (tensor && complex && state.name.stripDialect() == "complex")
      types.back() = tensor.clone(complex.getElementType());
    types.resize(operands.size(), Type(types.back()));
  }
  return parser.resolveOperands(operands, types, start, state.operands);
}

void printElementwise(OpAsmPrinter &printer, Operation *op) {
  printer << ' ' << op->getOperands();
  printer.printOptionalAttrDict(op->getAttrs());
  printer << " : ";
  Type result = op->getResult(0).getType();
  if (llvm::all_of(op->getOperandTypes(), [&](Type t) { return t == result; }))
    printer << result;
  else
    printer.printFunctionalType(op);
}

/// Builds the body that `applies stablehlo.add` stands for.
static ParseResult buildShortBody(OpAsmParser &parser, OperationState &state,
                                  StringRef opName, Location location) {
  auto name = RegisteredOperationName::lookup(opName, state.getContext());
  if (!name || state.operands.size() != 2)
    return parser.emitError(parser.getNameLoc())
           << "cannot reduce by '" << opName << "'";
  Type scalar = state.operands.back().getType();
  OpBuilder builder(state.getContext());
  Block *block = builder.createBlock(state.regions[0].get(), {},
                                     {scalar, scalar}, {location, location});
  Operation *combine = builder.create(location, name->getIdentifier(),
                                      block->getArguments(), scalar);
  ReturnOp::create(builder, location, combine->getResults());
  return success();
}

static ParseResult parseReducer(OpAsmParser &parser, Region &body) {
  SmallVector<OpAsmParser::Argument> accumulated, next;
  if (parser.parseKeyword("reducer"))
    return failure();
  while (succeeded(parser.parseOptionalLParen()))
    if (parser.parseArgument(accumulated.emplace_back(), /*allowType=*/true) ||
        parser.parseComma() ||
        parser.parseArgument(next.emplace_back(), /*allowType=*/true) ||
        parser.parseRParen())
      return failure();
  accumulated.append(next);
  return parser.parseRegion(body, accumulated);
}

ParseResult ReduceOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands, inits;
  if (parser.parseCommaSeparatedList([&] {
        return failure(parser.parseLParen() ||
                       parser.parseOperand(operands.emplace_back()) ||
                       parser.parseKeyword("init") || parser.parseColon() ||
                       parser.parseOperand(inits.emplace_back()) ||
                       parser.parseRParen());
      }))
    return failure();
  operands.append(inits);

  StringRef applied;
  DenseI64ArrayAttr dimensions;
  FunctionType type;
  if ((succeeded(parser.parseOptionalKeyword("applies")) &&
       parser.parseKeyword(&applied)) ||
      parser.parseKeyword("across") || parser.parseKeyword("dimensions") ||
      parser.parseEqual() ||
      parser.parseCustomAttributeWithFallback(dimensions) ||
      parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(type) ||
      parser.resolveOperands(operands, type.getInputs(), parser.getNameLoc(),
                             state.operands))
    return failure();
  state.addTypes(type.getResults());
  state.getOrAddProperties<Properties>().dimensions = dimensions;
  Region *body = state.addRegion();
  return applied.empty()
             ? parseReducer(parser, *body)
             : buildShortBody(parser, state, applied, state.location);
}

void ReduceOp::print(OpAsmPrinter &printer) {
  llvm::interleaveComma(llvm::zip(getInputs(), getInitValues()), printer,
                        [&](auto pair) {
                          printer << '(' << std::get<0>(pair)
                                  << " init: " << std::get<1>(pair) << ')';
                        });
  printer << " across dimensions = ";
  printer.printStrippedAttrOrType(getDimensionsAttr());
  printer << " : ";
  printer.printFunctionalType(*this);
  printer << " reducer";
  size_t count = getBody().getNumArguments() / 2;
  for (size_t i = 0; i < count; ++i) {
    printer << '(';
    printer.printRegionArgument(getBody().getArgument(i));
    printer << ", ";
    printer.printRegionArgument(getBody().getArgument(count + i));
    printer << ") ";
  }
  printer.printRegion(getBody(), /*printEntryBlockArgs=*/false);
}

ParseResult WhileOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::Argument> arguments;
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  if (parser.parseAssignmentList(arguments, operands) ||
      (!operands.empty() && parser.parseColonTypeList(state.types)) ||
      parser.resolveOperands(operands, state.types, parser.getNameLoc(),
                             state.operands))
    return failure();
  for (auto [argument, type] : llvm::zip(arguments, state.types))
    argument.type = type;
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseKeyword("cond") ||
                 parser.parseRegion(*state.addRegion(), arguments) ||
                 parser.parseKeyword("do") ||
                 parser.parseRegion(*state.addRegion(), arguments));
}

void WhileOp::print(OpAsmPrinter &printer) {
  printer.shadowRegionArgs(getBody(), getCond().getArguments());
  printer << '(';
  llvm::interleaveComma(llvm::zip(getCond().getArguments(), getInputs()),
                        printer, [&](auto pair) {
                          printer << std::get<0>(pair) << " = "
                                  << std::get<1>(pair);
                        });
  printer << (getInputs().empty() ? ")" : ") : ") << getResultTypes()
          << " cond ";
  printer.printRegion(getCond(), /*printEntryBlockArgs=*/false);
  printer << " do ";
  printer.printRegion(getBody(), /*printEntryBlockArgs=*/false);
}

LogicalResult WhileOp::verify() {
  for (Region &region : getOperation()->getRegions())
    if (region.getNumArguments() != getNumOperands() ||
        getNumResults() != getNumOperands())
      return emitOpError("needs an argument and a result for each operand");
  return success();
}

} // namespace stablehlo
} // namespace tpuc

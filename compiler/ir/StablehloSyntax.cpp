#include "compiler/ir/StablehloSyntax.h"

namespace tpuc {

using Delimiter = AsmParser::Delimiter;

static ParseResult parseIntegers(AsmParser &parser,
                                 SmallVectorImpl<int64_t> &list) {
  return parser.parseCommaSeparatedList(Delimiter::Square, [&] {
    return parser.parseInteger(list.emplace_back());
  });
}

static ParseResult parseList(AsmParser &parser, DenseI64ArrayAttr &list) {
  SmallVector<int64_t> values;
  if (parseIntegers(parser, values))
    return failure();
  list = parser.getBuilder().getDenseI64ArrayAttr(values);
  return success();
}

template <typename Range>
static void printList(AsmPrinter &printer, const Range &list) {
  printer << '[';
  llvm::interleaveComma(list, printer);
  printer << ']';
}

ParseResult parseCase(AsmParser &parser, ChoiceAttr &choice, StringRef kind) {
  StringRef value;
  if (parser.parseKeyword(&value))
    return failure();
  choice = ChoiceAttr::get(parser.getContext(), kind, value);
  return success();
}

void printCase(AsmPrinter &printer, Operation * /*op*/, ChoiceAttr choice,
               StringRef /*kind*/) {
  printer << choice.getValue();
}

ParseResult parsePrecisions(OpAsmParser &parser, ArrayAttr &precisions) {
  SmallVector<Attribute> choices;
  if (parser.parseCommaSeparatedList(Delimiter::Square, [&] {
        ChoiceAttr choice;
        ParseResult result = parseCase(parser, choice, "precision");
        choices.push_back(choice);
        return result;
      }))
    return failure();
  precisions = parser.getBuilder().getArrayAttr(choices);
  return success();
}

void printPrecisions(OpAsmPrinter &printer, Operation * /*op*/,
                     ArrayAttr precisions) {
  printList(printer, llvm::map_to_vector(precisions, [](Attribute entry) {
              auto choice = dyn_cast<ChoiceAttr>(entry);
              return choice ? choice.getValue() : StringRef("DEFAULT");
            }));
}

ParseResult parseTupleType(OpAsmParser &parser, SmallVectorImpl<Type> &members,
                           Type &tuple) {
  TupleType type;
  if (parser.parseType(type))
    return failure();
  llvm::append_range(members, type.getTypes());
  tuple = type;
  return success();
}

void printTupleType(OpAsmPrinter &printer, Operation * /*op*/,
                    TypeRange /*members*/, Type tuple) {
  printer << tuple;
}

ParseResult parseRecord(AsmParser &parser, RecordAttr &record, StringRef kind) {
  NamedAttrList fields;
  auto parseField = [&]() -> ParseResult {
    StringRef name;
    Attribute value;
    if (parser.parseKeyword(&name) || parser.parseEqual() ||
        parser.parseAttribute(value))
      return failure();
    if (auto list = dyn_cast<ArrayAttr>(value)) {
      SmallVector<int64_t> numbers;
      for (Attribute entry : list) {
        auto number = dyn_cast<IntegerAttr>(entry);
        if (!number || !number.getType().isSignlessInteger(64))
          return parser.emitError(parser.getCurrentLocation())
                 << name << " must hold integers";
        numbers.push_back(number.getInt());
      }
      value = parser.getBuilder().getDenseI64ArrayAttr(numbers);
    }
    fields.set(name, value);
    return success();
  };
  if (parser.parseCommaSeparatedList(Delimiter::LessGreater, parseField))
    return failure();
  MLIRContext *context = parser.getContext();
  record = RecordAttr::get(context, kind, fields.getDictionary(context));
  return success();
}

void printRecord(AsmPrinter &printer, RecordAttr record) {
  printer << '<';
  llvm::interleaveComma(record.getFields(), printer, [&](NamedAttribute field) {
    printer << field.getName().strref() << " = ";
    if (auto list = dyn_cast<DenseI64ArrayAttr>(field.getValue()))
      printList(printer, list.asArrayRef());
    else
      printer.printAttributeWithoutType(field.getValue());
  });
  printer << '>';
}

/// `letters` names the two dimensions that are not spatial.
static ParseResult parseConvLayout(AsmParser &parser, StringRef field,
                                   StringRef letters, NamedAttrList &fields) {
  SmallVector<int64_t> roles;
  auto parseRole = [&]() -> ParseResult {
    StringRef letter;
    if (succeeded(parser.parseOptionalKeyword(
            &letter, {letters.take_front(), letters.take_back()}))) {
      roles.push_back(letter[0] == letters[0] ? 0 : 1);
      return success();
    }
    int32_t spatial = 0;
    if (parser.parseInteger(spatial))
      return failure();
    roles.push_back(spatial < 0 ? -1 : int64_t{spatial} + 2);
    return success();
  };
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseCommaSeparatedList(Delimiter::Square, parseRole))
    return failure();
  if (roles.size() < 2 || !isPermutationVector(roles))
    return parser.emitError(start, "each dimension must appear exactly once");
  fields.set(field, parser.getBuilder().getDenseI64ArrayAttr(
                        invertPermutationVector(roles)));
  return success();
}

ParseResult parseConvDimensions(AsmParser &parser, RecordAttr &dimensions) {
  NamedAttrList fields;
  if (parseConvLayout(parser, "input", "bf", fields) ||
      parser.parseKeyword("x") ||
      parseConvLayout(parser, "kernel", "io", fields) || parser.parseArrow() ||
      parseConvLayout(parser, "output", "bf", fields))
    return failure();
  MLIRContext *context = parser.getContext();
  dimensions = RecordAttr::get(context, "conv", fields.getDictionary(context));
  return success();
}

void printConvDimensions(AsmPrinter &printer, Operation * /*op*/,
                         RecordAttr dimensions) {
  auto printLayout = [&](StringRef field, StringRef letters) {
    printList(printer, llvm::map_to_vector(
                           invertPermutationVector(dimensions.list(field)),
                           [&](int64_t role) {
                             return role < 2 ? letters.substr(role, 1).str()
                                             : std::to_string(role - 2);
                           }));
  };
  printLayout("input", "bf");
  printer << 'x';
  printLayout("kernel", "io");
  printer << "->";
  printLayout("output", "bf");
}

static ParseResult parsePadding(AsmParser &parser,
                                DenseIntElementsAttr &padding) {
  SmallVector<int64_t> values;
  int64_t pairs = 0;
  if (parser.parseCommaSeparatedList(Delimiter::Square, [&]() -> ParseResult {
        if (parseIntegers(parser, values))
          return failure();
        if (std::ssize(values) != 2 * ++pairs)
          return parser.emitError(parser.getCurrentLocation(),
                                  "expected a low and a high padding");
        return success();
      }))
    return failure();
  padding = DenseIntElementsAttr::get(
      RankedTensorType::get({pairs, 2}, parser.getBuilder().getI64Type()),
      values);
  return success();
}

static ParseResult parseFlags(AsmParser &parser, DenseBoolArrayAttr &flags) {
  SmallVector<bool> values;
  if (parser.parseCommaSeparatedList(Delimiter::Square, [&]() -> ParseResult {
        APInt flag; // `true` and `false` parse as integers too.
        if (parser.parseInteger(flag))
          return failure();
        values.push_back(!flag.isZero());
        return success();
      }))
    return failure();
  flags = parser.getBuilder().getDenseBoolArrayAttr(values);
  return success();
}

ParseResult parseWindow(OpAsmParser &parser, DenseI64ArrayAttr &strides,
                        DenseIntElementsAttr &padding,
                        DenseI64ArrayAttr &lhsDilation,
                        DenseI64ArrayAttr &rhsDilation,
                        DenseBoolArrayAttr &reversal) {
  return parser.parseCommaSeparatedList(
      Delimiter::Braces, [&]() -> ParseResult {
        SMLoc start = parser.getCurrentLocation();
        StringRef key;
        if (parser.parseKeyword(&key) || parser.parseEqual())
          return failure();
        if (key == "stride")
          return parseList(parser, strides);
        if (key == "pad")
          return parsePadding(parser, padding);
        if (key == "lhs_dilate")
          return parseList(parser, lhsDilation);
        if (key == "rhs_dilate")
          return parseList(parser, rhsDilation);
        if (key == "reverse")
          return parseFlags(parser, reversal);
        return parser.emitError(start) << "unknown window attribute " << key;
      });
}

void printWindow(OpAsmPrinter &printer, Operation * /*op*/,
                 DenseI64ArrayAttr strides, DenseIntElementsAttr padding,
                 DenseI64ArrayAttr lhsDilation, DenseI64ArrayAttr rhsDilation,
                 DenseBoolArrayAttr reversal) {
  llvm::ListSeparator comma;
  auto printEntry = [&](StringRef key, auto list) {
    if (!list)
      return;
    printer << StringRef(comma) << key << " = ";
    printList(printer, list.asArrayRef());
  };
  printer << '{';
  printEntry("stride", strides);
  if (padding) {
    auto values = llvm::to_vector(padding.getValues<int64_t>());
    printer << StringRef(comma) << "pad = [";
    for (size_t i = 0; i + 1 < values.size(); i += 2) {
      printer << (i == 0 ? "" : ", ");
      printList(printer, ArrayRef(values).slice(i, 2));
    }
    printer << ']';
  }
  printEntry("lhs_dilate", lhsDilation);
  printEntry("rhs_dilate", rhsDilation);
  printEntry("reverse", reversal);
  printer << '}';
}

ParseResult parseDotOptions(OpAsmParser &parser, RecordAttr &dimensions,
                            ArrayAttr &precision, RecordAttr &algorithm) {
  NamedAttrList fields;
  while (succeeded(parser.parseOptionalComma())) {
    SMLoc start = parser.getCurrentLocation();
    StringRef key;
    if (parser.parseKeyword(&key) || parser.parseEqual())
      return failure();
    if (key == "batching_dims" || key == "contracting_dims") {
      DenseI64ArrayAttr lhs, rhs;
      if (parseList(parser, lhs) || parser.parseKeyword("x") ||
          parseList(parser, rhs))
        return failure();
      std::string suffix = key.drop_back(4).str() + "dimensions";
      fields.set("lhs_" + suffix, lhs);
      fields.set("rhs_" + suffix, rhs);
    } else if (key == "precision") {
      if (parsePrecisions(parser, precision))
        return failure();
    } else if (key != "algorithm") {
      return parser.emitError(start) << "unknown dot attribute " << key;
    } else if (parseRecord(parser, algorithm, "dot_algorithm")) {
      return failure();
    }
  }
  MLIRContext *context = parser.getContext();
  dimensions = RecordAttr::get(context, "dot", fields.getDictionary(context));
  return success();
}

void printDotOptions(OpAsmPrinter &printer, Operation * /*op*/,
                     RecordAttr dimensions, ArrayAttr precision,
                     RecordAttr algorithm) {
  for (std::string kind : {"batching", "contracting"}) {
    ArrayRef<int64_t> lhs = dimensions.list("lhs_" + kind + "_dimensions");
    if (lhs.empty() && kind == "batching")
      continue;
    printer << ", " << kind << "_dims = ";
    printList(printer, lhs);
    printer << " x ";
    printList(printer, dimensions.list("rhs_" + kind + "_dimensions"));
  }
  if (precision) {
    printer << ", precision = ";
    printPrecisions(printer, nullptr, precision);
  }
  if (algorithm) {
    printer << ", algorithm = ";
    printRecord(printer, algorithm);
  }
}

ParseResult parseRanges(OpAsmParser &parser, DenseI64ArrayAttr &starts,
                        DenseI64ArrayAttr &limits, DenseI64ArrayAttr &strides) {
  SmallVector<int64_t> first, last, step;
  if (parser.parseCommaSeparatedList(Delimiter::Square, [&] {
        step.push_back(1);
        return failure(parser.parseInteger(first.emplace_back()) ||
                       parser.parseColon() ||
                       parser.parseInteger(last.emplace_back()) ||
                       (succeeded(parser.parseOptionalColon()) &&
                        parser.parseInteger(step.back())));
      }))
    return failure();
  Builder &builder = parser.getBuilder();
  starts = builder.getDenseI64ArrayAttr(first);
  limits = builder.getDenseI64ArrayAttr(last);
  strides = builder.getDenseI64ArrayAttr(step);
  return success();
}

void printRanges(OpAsmPrinter &printer, Operation * /*op*/,
                 DenseI64ArrayAttr starts, DenseI64ArrayAttr limits,
                 DenseI64ArrayAttr strides) {
  printer << '[';
  llvm::interleaveComma(
      llvm::zip(starts.asArrayRef(), limits.asArrayRef(), strides.asArrayRef()),
      printer, [&](auto range) {
        auto [start, limit, stride] = range;
        printer << start << ':' << limit;
        if (stride != 1)
          printer << ':' << stride;
      });
  printer << ']';
}

ParseResult parseLeadingOperands(
    OpAsmParser &parser,
    SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands) {
  while (true) {
    OpAsmParser::UnresolvedOperand operand;
    OptionalParseResult parsed = parser.parseOptionalOperand(operand);
    if (!parsed.has_value()) // With no operands, the comma is still printed.
      return operands.empty() ? parser.parseComma() : success();
    if (failed(*parsed) || parser.parseComma())
      return failure();
    operands.push_back(operand);
  }
}

void printLeadingOperands(OpAsmPrinter &printer, Operation * /*op*/,
                          OperandRange operands) {
  printer << operands << ',';
}

ParseResult parseShortSignature(OpAsmParser &parser, Type &operand,
                                Type &result) {
  if (parser.parseType(operand))
    return failure();
  result = operand;
  auto function = dyn_cast<FunctionType>(operand);
  if (function && function.getNumInputs() == 1 &&
      function.getNumResults() == 1) {
    operand = function.getInput(0);
    result = function.getResult(0);
  }
  return success();
}

void printShortSignature(OpAsmPrinter &printer, Operation *op, Type operand,
                         Type result) {
  if (operand == result)
    printer << result;
  else
    printer.printFunctionalType(op);
}

ParseResult parseFormat(OpAsmParser &parser, IntegerAttr &exponent,
                        IntegerAttr &mantissa) {
  SMLoc start = parser.getCurrentLocation();
  StringRef text;
  if (parser.parseKeyword(&text))
    return failure();
  int32_t exponentBits = 0, mantissaBits = 0;
  if (!text.consume_front("e") || text.consumeInteger(10, exponentBits) ||
      !text.consume_front("m") || text.getAsInteger(10, mantissaBits))
    return parser.emitError(start, "expected a format such as e5m10");
  exponent = parser.getBuilder().getI32IntegerAttr(exponentBits);
  mantissa = parser.getBuilder().getI32IntegerAttr(mantissaBits);
  return success();
}

void printFormat(OpAsmPrinter &printer, Operation * /*op*/,
                 IntegerAttr exponent, IntegerAttr mantissa) {
  printer << 'e' << exponent.getInt() << 'm' << mantissa.getInt();
}

ParseResult parseSymbol(OpAsmParser &parser, StringAttr &name) {
  return parser.parseSymbolName(name);
}

void printSymbol(OpAsmPrinter &printer, Operation * /*op*/, StringAttr name) {
  printer.printSymbolName(name);
}

ParseResult parseBody(OpAsmParser &parser, Region &body) {
  SmallVector<OpAsmParser::Argument> arguments;
  return failure(parser.parseArgumentList(arguments,
                                          OpAsmParser::Delimiter::Paren,
                                          /*allowType=*/true) ||
                 parser.parseRegion(body, arguments));
}

void printBody(OpAsmPrinter &printer, Operation * /*op*/, Region &body) {
  llvm::interleaveComma(
      body.getArguments(), printer << '(',
      [&](BlockArgument argument) { printer.printRegionArgument(argument); });
  printer << ") ";
  printer.printRegion(body, /*printEntryBlockArgs=*/false);
}

ParseResult parseVerbatim(AsmParser &parser, Attribute &text) {
  const char *start = parser.getCurrentLocation().getPointer();
  auto opens = [&] {
    return !(parser.parseOptionalLess() && parser.parseOptionalLSquare() &&
             parser.parseOptionalLBrace());
  };
  if (!opens())
    return parser.emitError(parser.getCurrentLocation(), "expected '<'");
  const char *end = start;
  for (int depth = 1; depth > 0;) {
    end = parser.getCurrentLocation().getPointer() + 1;
    std::string word;
    StringAttr symbol;
    APInt number;
    if (opens())
      ++depth;
    else if (!(parser.parseOptionalGreater() && parser.parseOptionalRSquare() &&
               parser.parseOptionalRBrace()))
      --depth;
    else if (parser.parseOptionalComma() && parser.parseOptionalEqual() &&
             parser.parseOptionalColon() && parser.parseOptionalQuestion() &&
             parser.parseOptionalLParen() && parser.parseOptionalRParen() &&
             parser.parseOptionalKeywordOrString(&word) &&
             parser.parseOptionalSymbolName(symbol) &&
             !parser.parseOptionalInteger(number).has_value())
      return parser.emitError(parser.getCurrentLocation(), "expected '>'");
  }
  text = parser.getBuilder().getStringAttr(StringRef(start, end - start));
  return success();
}

void printVerbatim(AsmPrinter &printer, Operation * /*op*/, Attribute text) {
  auto string = dyn_cast<StringAttr>(text);
  printer << (string ? string.strref() : "<>");
}

} // namespace tpuc

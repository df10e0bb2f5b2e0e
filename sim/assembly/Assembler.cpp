#include "sim/assembly/Assembler.h"

#include "sim/assembly/AssemblyLexer.h"
#include "sim/program/ProgramFile.h"
#include "sim/support/Errors.h"

#include <charconv>

namespace tpusim {
namespace {

using NameTable = std::map<std::string, int64_t, std::less<>>;

class Assembler {
public:
  Assembler(std::string_view text, std::string_view origin,
            const Target &target)
      : lexer(text), origin(origin) {
    executable.target = target;
  }

  Executable run() && {
    try {
      while (lexer.nextStatement())
        parseStatement();
    } catch (const Error &error) {
      throw badInput("{}: {}", placeOfLine(lexer.line()), error.what());
    }
    if (executable.code.empty())
      throw badInput("{}: the program has no instructions", origin);
    for (const LabelUse &use : labelUses)
      resolve(use);
    verify(executable, [&](size_t index) { return placeOfLine(lines[index]); });
    return std::move(executable);
  }

private:
  struct LabelUse {
    std::string name;
    size_t instruction;
    int field;
  };

  std::string placeOfLine(int line) const {
    return fmt::format("{}:{}", origin, line);
  }

  static void declare(NameTable &table, std::string_view what,
                      std::string_view name, size_t index) {
    if (!table.emplace(name, index).second)
      throw badInput("{} '{}' is defined twice", what, name);
  }

  void resolve(const LabelUse &use) {
    auto label = labels.find(use.name);
    if (label == labels.end() || label->second == std::ssize(executable.code))
      throw badInput("{}: no instruction has the label '{}'",
                     placeOfLine(lines[use.instruction]), use.name);
    executable.code[use.instruction].operand(use.field).value = label->second;
  }

  void parseStatement() {
    if (std::string_view label = lexer.acceptWordBefore(':'); !label.empty()) {
      declare(labels, "label", label, executable.code.size());
      return;
    }
    int line = lexer.line();
    std::string_view word = lexer.takeWord("an instruction");
    if (word.starts_with('.')) {
      parseDirective(word.substr(1));
    } else {
      executable.code.push_back(parseInstruction(word));
      lines.push_back(line);
    }
    if (!lexer.atStatementEnd())
      lexer.expected("the end of the line");
  }

  void parseDirective(std::string_view name) {
    const auto *role = std::ranges::find(roleNames, name);
    if (role != std::end(roleNames))
      parseBuffer(static_cast<Buffer::Role>(role - roleNames));
    else if (name == "kernel")
      parseKernelLabel();
    else if (name == "temporary")
      parseTemporary();
    else if (name == "schedule")
      parseSchedule();
    else if (name == "format")
      checkProgramFormat(lexer.takeInteger());
    else if (name == "cores")
      executable.cores = lexer.takeInteger();
    else if (name == "topology")
      executable.topology =
          Topology::parse(lexer.takeName("a topology"), executable.target);
    else if (name == "load" && !executable.loadEntry)
      executable.loadEntry = executable.code.size();
    else if (name == "note" &&
             !executable.notes.contains(executable.code.size()))
      executable.notes[executable.code.size()] = lexer.takeName("a note");
    else if (name == "set")
      parseSymbol();
    else
      throw badInput("unknown or repeated directive .{}", name);
  }

  void parseSymbol() {
    std::string name(lexer.takeWord("a name"));
    lexer.take(',');
    if (!symbols.emplace(name, parseValue(/*real=*/false)).second)
      throw badInput("'{}' is set twice", name);
  }

  bool acceptWord(std::string_view word) {
    if (lexer.peekWord() != word)
      return false;
    lexer.takeWord(word);
    return true;
  }

  TensorType parseType() {
    auto element = parseElementType(lexer.peekWord());
    if (!element)
      lexer.expected("a type such as f32[8,128]");
    lexer.takeWord("a type");
    TensorType type = {*element};
    parseBracketed([&] { type.shape.push_back(lexer.takeInteger()); });
    return type;
  }

  void parseSchedule() {
    executable.policy = static_cast<Policy>(parseChoice(policyNames));
    if (lexer.accept(','))
      executable.departures = lexer.takeName("the flags of tpuc");
  }

  void parseTemporary() {
    lexer.take('%');
    if (lexer.takeInteger() != std::ssize(executable.temporaries))
      throw badInput("the next temporary must be %{}",
                     executable.temporaries.size());
    Temporary temporary = {parseType()};
    temporary.isInHbm = !acceptWord("on_chip");
    temporary.bytesAtPeak = acceptWord("at_peak") ? lexer.takeInteger() : 0;
    executable.temporaries.push_back(std::move(temporary));
  }

  /// Some kinds are two words, in quotes.
  WorkKind parseKind() {
    const auto *kind =
        std::ranges::find(workKindNames, lexer.takeName("a kind of work"));
    if (kind == std::end(workKindNames))
      throw badInput("the kind must be one of {}",
                     fmt::join(workKindNames, ", "));
    return static_cast<WorkKind>(kind - workKindNames);
  }

  TensorUse parseUse(TensorUse::Way way) {
    TensorUse use = {.isTemporary = lexer.accept('%'), .way = way};
    use.tensor =
        use.isTemporary ? lexer.takeInteger() : parseBufferName().value;
    lexer.take('[');
    use.bytes = lexer.takeInteger();
    lexer.take(']');
    return use;
  }

  void parseBuffer(Buffer::Role role) {
    Buffer buffer;
    buffer.role = role;
    buffer.name = lexer.takeName("the buffer's name");
    buffer.type = parseType();
    if (acceptWord("of")) {
      parseBracketed(
          [&] { buffer.sharding.wholeShape.push_back(lexer.takeInteger()); });
      if (!acceptWord("split"))
        lexer.expected("split");
      std::vector<int64_t> numbers;
      parseBracketed([&] { numbers.push_back(lexer.takeInteger()); });
      buffer.sharding.setFlatSplits(numbers);
    }
    if (acceptWord("order"))
      parseBracketed([&] { buffer.order.push_back(lexer.takeInteger()); });
    int64_t bytes = buffer.wholeType().byteSize();
    buffer.onlyAtLoad =
        role == Buffer::Role::Constant && acceptWord("only_at_load");
    if (role == Buffer::Role::Output && acceptWord("overwrites")) {
      std::string donor = lexer.takeName("the name of an input");
      auto found = std::ranges::find(executable.buffers, donor, &Buffer::name);
      if (found == executable.buffers.end())
        throw badInput("no buffer '{}' is declared before", donor);
      buffer.overwrites = found - executable.buffers.begin();
    }
    if (role == Buffer::Role::Constant && lexer.accept('='))
      buffer.data = parseHex(bytes);
    declare(buffers, "buffer", buffer.name, executable.buffers.size());
    executable.buffers.push_back(std::move(buffer));
  }

  SharedBytes parseHex(int64_t count) {
    std::string digits = lexer.takeName("hexadecimal bytes");
    if (std::ssize(digits) != 2 * count)
      throw badInput("expected {} hexadecimal digits, not {}", 2 * count,
                     digits.size());
    std::vector<std::byte> bytes(count);
    for (int64_t i = 0; i < count; ++i) {
      const char *pair = &digits[2 * i];
      uint8_t byte = 0;
      if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2)
        throw badInput("byte {} is not hexadecimal", i);
      bytes[i] = std::byte{byte};
    }
    return SharedBytes::adopt(std::move(bytes));
  }

  void parseKernelLabel() {
    KernelLabel kernel;
    kernel.name = lexer.takeName("the kernel's name");
    while (lexer.accept(',')) {
      std::string_view key = lexer.acceptWordBefore('=');
      if (key == "source")
        kernel.source = lexer.takeName("a source");
      else if (key == "module")
        kernel.module = lexer.takeName("a module path");
      else if (key == "reason")
        kernel.reason = lexer.takeName("a reason");
      else if (key == "blocks")
        kernel.blocks = lexer.takeName("the blocks");
      else if (key == "scratch_bytes")
        kernel.scratchBytes = lexer.takeInteger();
      else if (key == "tier")
        kernel.tier = static_cast<Tier>(parseChoice(tierNames));
      else if (key == "library_source")
        kernel.librarySource = lexer.takeName("a source");
      else if (key == "kind")
        kernel.kind = parseKind();
      else if (key == "phase")
        kernel.phase = static_cast<Phase>(parseChoice(phaseNames));
      else if (key == "custom")
        kernel.isCustom = lexer.takeInteger() != 0;
      else if (key == "rearranges")
        kernel.rearranges = lexer.takeInteger() != 0;
      else if (key == "unfused")
        kernel.unfused = lexer.takeName("an obstacle");
      else if (key == "product")
        parseBracketed([&] { kernel.product.push_back(lexer.takeInteger()); });
      else if (const auto *way = std::ranges::find(wayNames, key);
               way != std::end(wayNames))
        kernel.uses.push_back(
            parseUse(static_cast<TensorUse::Way>(way - wayNames)));
      else
        throw badInput(
            "a kernel takes tier=, source=, module=, reason=, "
            "blocks=, scratch_bytes=, library_source=, kind=, phase=, custom=, "
            "rearranges=, unfused=, product=, reads=, writes= and prefetched=");
    }
    declare(kernels, "kernel", kernel.name, executable.kernels.size());
    executable.kernels.push_back(std::move(kernel));
  }

  static std::pair<const InstructionInfo *, ElementType>
  splitMnemonic(std::string_view word) {
    if (const InstructionInfo *info = findInstruction(word)) {
      if (info->types != 0 && !info->defaultsToI64())
        throw badInput("{} needs a type, as in {}.f32", word, word);
      return {info, ElementType::I64};
    }
    size_t dot = word.rfind('.');
    auto type = parseElementType(word.substr(dot + 1));
    std::string_view stem = type ? word.substr(0, dot) : word;
    const InstructionInfo *info = findInstruction(stem);
    if (info && type && contains(info->types, *type))
      return {info, *type};
    if (info)
      throw badInput("{} does not take the type {}", stem,
                     word.substr(dot + 1));
    std::vector<std::string_view> known;
    for (const InstructionInfo &row : instructionTable())
      known.push_back(row.mnemonic);
    throw badInput("unknown instruction '{}'{}", word, suggestion(stem, known));
  }

  /// Finds where each field is written, then parses them. `cvt` needs the two
  /// passes, because its last field gives the type of an earlier immediate.
  Instruction parseInstruction(std::string_view word) {
    auto [info, type] = splitMnemonic(word);
    std::vector<std::optional<AssemblyLexer>> starts = locateFields(*info);
    AssemblyLexer end = lexer;

    Instruction instruction(*info, type);
    for (const Field &field : info->fields) {
      const auto &start = starts[instruction.fieldCount()];
      if (!start && field.style != Field::Optional)
        throw badInput("{} lacks its {}", info->mnemonic, field.name);
      if (!start) {
        instruction.addDefault();
        continue;
      }
      bool real = false;
      if (info->alu != AluOp::Cvt)
        real = isFloat(instruction.typeOfField(instruction.fieldCount()));
      else if (std::optional<AssemblyLexer> from = starts.back())
        real = from->peekWord() == "f32";
      lexer = *start;
      instruction.add(parseField(field, real, instruction.fieldCount()));
      if (!lexer.peek(',') && !lexer.atStatementEnd())
        lexer.expected("',' or the end of the line");
    }
    lexer = end;
    return instruction;
  }

  std::vector<std::optional<AssemblyLexer>>
  locateFields(const InstructionInfo &info) {
    std::vector<std::optional<AssemblyLexer>> starts(info.fields.size());
    if (lexer.atStatementEnd())
      return starts;
    size_t position = 0;
    do {
      std::string_view key = lexer.acceptWordBefore('=');
      size_t index = key.empty() ? position++ : indexOfField(info, key);
      if (key.empty() && (index >= info.fields.size() ||
                          info.fields[index].style != Field::Positional))
        throw badInput("{} takes {} operands without a name", info.mnemonic,
                       index);
      if (starts[index])
        throw badInput("{} is given twice", info.fields[index].name);
      starts[index] = lexer;
      lexer.skipOperand();
    } while (lexer.accept(','));
    return starts;
  }

  static size_t indexOfField(const InstructionInfo &info,
                             std::string_view key) {
    std::vector<std::string_view> names;
    for (const Field &field : info.fields) {
      if (field.name == key)
        return names.size();
      names.push_back(field.name);
    }
    throw badInput("{} has no field '{}'{}", info.mnemonic, key,
                   suggestion(key, names));
  }

  std::vector<Operand> parseField(const Field &field, bool real, int index) {
    switch (field.kind) {
    case FieldKind::ScalarDest:
    case FieldKind::VectorDest:
    case FieldKind::Value:
    case FieldKind::Lanes:
      return {parseValue(real)};
    case FieldKind::List: {
      std::vector<Operand> list;
      parseBracketed([&] { list.push_back(parseValue(/*real=*/false)); });
      if (list.size() > maxRank)
        throw badInput("{} has more than {} entries", field.name, maxRank);
      return list;
    }
    case FieldKind::Address:
      return parseAddress();
    case FieldKind::Choice:
      return {Operand::immediate(parseChoice(field.choices))};
    case FieldKind::Label:
      labelUses.push_back({std::string(lexer.takeWord("a label")),
                           executable.code.size(), index});
      return {Operand::immediate(0)};
    case FieldKind::Buffer:
      return {parseBufferName()};
    case FieldKind::Kernel:
      return {parseKernelName()};
    }
    return {};
  }

  Operand parseBufferName() {
    std::string name = lexer.takeName("a buffer's name");
    auto buffer = buffers.find(name);
    if (buffer == buffers.end())
      throw badInput("no buffer named '{}' is declared above", name);
    return Operand::immediate(buffer->second);
  }

  /// A kernel that no directive describes is declared by its first use.
  Operand parseKernelName() {
    KernelLabel kernel;
    kernel.name = lexer.takeName("a kernel's name");
    kernel.source = placeOfLine(lexer.line());
    auto [entry, isNew] =
        kernels.emplace(kernel.name, executable.kernels.size());
    if (isNew)
      executable.kernels.push_back(std::move(kernel));
    return Operand::immediate(entry->second);
  }

  int64_t parseChoice(std::span<const std::string_view> choices) {
    auto choice = std::ranges::find(choices, lexer.peekWord());
    if (choice == choices.end())
      lexer.expected(fmt::format("one of {}", fmt::join(choices, ", ")));
    lexer.takeWord("a choice");
    return choice - choices.begin();
  }

  Operand parseValue(bool real) {
    std::string_view word = lexer.peekWord();
    if (auto symbol = symbols.find(word); symbol != symbols.end()) {
      if (real && symbol->second.kind == Operand::Immediate)
        throw badInput("'{}' is an integer, but a float belongs here", word);
      lexer.takeWord("a name");
      return symbol->second;
    }
    int number = 0;
    if ((word.starts_with('r') || word.starts_with('v')) && word.size() > 1) {
      auto [end, error] = std::from_chars(&word[1], word.end(), number);
      if (error == std::errc() && end == word.end()) {
        lexer.takeWord("a register");
        return word[0] == 'r' ? Operand::scalar(number)
                              : Operand::vector(number);
      }
    }
    return Operand::immediate(real ? lexer.takeFloatBits()
                                   : lexer.takeInteger());
  }

  std::vector<Operand> parseAddress() {
    int64_t space = parseChoice(spaceNames);
    lexer.take('[');
    Operand base = parseValue(/*real=*/false);
    Operand offset = Operand::immediate(0);
    if (lexer.accept('+') || lexer.peek('-'))
      offset = parseValue(/*real=*/false);
    lexer.take(']');
    return {Operand::immediate(space), base, offset};
  }

  template <typename ParseEntry>
  void parseBracketed(ParseEntry parseEntry) {
    lexer.take('[');
    if (lexer.accept(']'))
      return;
    do
      parseEntry();
    while (lexer.accept(','));
    lexer.take(']');
  }

  AssemblyLexer lexer;
  std::string_view origin;
  Executable executable;
  std::vector<int> lines; ///< The source line of each instruction.
  NameTable labels, buffers, kernels;
  std::map<std::string, Operand, std::less<>> symbols;
  std::vector<LabelUse> labelUses;
};

} // namespace

Executable assemble(std::string_view text, std::string_view origin,
                    const Target &target) {
  constexpr std::string_view byteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(byteOrderMark))
    text.remove_prefix(byteOrderMark.size());
  return Assembler(text, origin, target).run();
}

} // namespace tpusim

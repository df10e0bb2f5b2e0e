#include "compiler/import/hlo/HloImport.h"

#include "compiler/import/hlo/HloAttributes.h"
#include "compiler/import/hlo/HloInstructions.h"
#include "compiler/ir/SignatureAttrs.h"

#include "llvm/Support/Regex.h"

namespace tpuc::hlo {
namespace {

class Importer {
public:
  Importer(MLIRContext &context, const Module &source, StringRef origin,
           bool obeysDump)
      : source(source), origin(origin),
        scheduled(obeysDump ? findScheduled(source) : ScheduledComputations()),
        builder(&context),
        module(ModuleOp::create(FileLineColLoc::get(&context, origin, 0, 0))) {}

  /// Translates the entry, and the computations that it calls directly or
  /// indirectly.
  OwningOpRef<ModuleOp> run() && {
    checkAttributes(source);
    (*module)->setAttrs(describeProcesses(*builder.getContext(), source));
    if (!scheduled.empty())
      (*module)->setAttr(attr::dump, builder.getUnitAttr());
    describeInputs(declare(*source.entry));
    for (size_t i = 0; i < functions.size(); ++i) {
      auto [computation, function] = functions.begin()[i];
      define(*computation, function);
    }
    return std::move(module);
  }

private:
  func::FuncOp declare(const Computation &computation) {
    func::FuncOp &function = functions[&computation];
    if (function)
      return function;
    auto inputs = llvm::map_to_vector(
        computation.parameters, [](const Instruction *p) { return p->type; });
    bool isEntry = &computation == source.entry;
    function = func::FuncOp::create(
        lineOf(computation.instructions.front()),
        isEntry ? entryName.str() : ("hlo." + computation.name).str(),
        builder.getFunctionType(inputs, computation.root->type));
    module->push_back(function);
    return function;
  }

  void define(const Computation &computation, func::FuncOp function) {
    auto functionOf = [&](Text name) { return declare(source.named(name)); };
    Decisions decisions(source, scheduled, computation, builder);
    Translation translation = {source, computation, builder, decisions,
                               functionOf};
    Block *block = builder.createBlock(&function.getBody());
    SignatureAttrs marks(function);
    for (auto [i, parameter] : llvm::enumerate(computation.parameters)) {
      checkAttributes(*parameter, {});
      translation.values[parameter] = decisions.ofParameter(
          block->addArgument(parameter->type, lineOf(*parameter)), *parameter);
      marks.arguments[i].append(shardingOf(*builder.getContext(), *parameter));
    }
    for (const Instruction &instruction : computation.instructions) {
      if (instruction.opcode == "parameter")
        continue;
      Value value =
          translate(translation, instruction, locationOf(instruction));
      translation.values[&instruction] = value;
    }
    Location end = lineOf(*computation.root);
    func::ReturnOp::create(
        builder, end,
        decisions.ofRoot(translation.values[computation.root], end));
  }

  static Text::Fields metadataOf(const Instruction &instruction) {
    return instruction.fields.contains("metadata")
               ? instruction.fields.lookup("metadata").bracedFields()
               : Text::Fields();
  }

  Location lineOf(const Instruction &instruction) {
    return FileLineColLoc::get(builder.getContext(), origin, instruction.line,
                               0);
  }

  /// The instruction's name and source line in the original model, as far as
  /// its metadata gives them.
  Location locationOf(const Instruction &instruction) {
    Text::Fields metadata = metadataOf(instruction);
    std::pair<std::string, int64_t> place = {origin.str(), instruction.line};
    if (metadata.contains("source_file") && metadata.contains("source_line"))
      place = {metadata["source_file"].string(),
               metadata["source_line"].integer()};
    if (metadata.contains("stack_frame_id"))
      if (auto frame = source.frames.find(metadata["stack_frame_id"].integer());
          frame != source.frames.end())
        place = frame->second;
    return NameLoc::get(builder.getStringAttr(metadata.contains("op_name")
                                                  ? metadata["op_name"].string()
                                                  : instruction.name.str()),
                        FileLineColLoc::get(builder.getContext(), place.first,
                                            place.second, 0));
  }

  /// The name of an input in the original model, or "". XLA adds a number to
  /// each name, as in `x.1`, and calls nameless inputs `Arg_0` and so on.
  static std::string inputNameOf(const Instruction &parameter) {
    Text::Fields metadata = metadataOf(parameter);
    if (metadata.contains("op_name"))
      return metadata["op_name"].string();
    auto [stem, number] = parameter.name.rsplit('.');
    StringRef name =
        llvm::all_of(number, llvm::isDigit) ? stem : parameter.name;
    return name.starts_with("Arg_") ? "" : name.str();
  }

  void describeInputs(func::FuncOp entry) {
    auto names =
        llvm::map_to_vector(source.entry->parameters, [](const Instruction *p) {
          return inputNameOf(*p);
        });
    llvm::StringMap<int64_t> counts;
    for (const auto &name : names)
      ++counts[name];
    SignatureAttrs marks(entry);
    for (auto [i, name] : llvm::enumerate(names))
      if (!name.empty() && counts[name] == 1)
        marks.arguments[i].set(attr::name, builder.getStringAttr(name));

    llvm::Regex donor(R"(\(([0-9]+), \{\})");
    for (StringRef field : {"input_output_alias", "buffer_donor"}) {
      StringRef rest = source.fields.lookup(field).str();
      for (SmallVector<StringRef> match;
           !rest.empty() && donor.match(rest, &match);
           rest = rest.substr(match[0].end() - rest.begin()))
        if (unsigned i = 0; !match[1].getAsInteger(10, i) && i < names.size())
          marks.arguments[i].set(attr::donated, builder.getUnitAttr());
    }
  }

  const Module &source;
  StringRef origin;
  ScheduledComputations scheduled;
  OpBuilder builder;
  OwningOpRef<ModuleOp> module;
  llvm::MapVector<const Computation *, func::FuncOp> functions;
};

} // namespace

bool isHloText(StringRef text, StringRef origin) {
  Text start(text, origin);
  if (start.startsWith("HloModule") || start.startsWith("ENTRY "))
    return true;
  // Some people also save StableHLO in a file named `.hlo`.
  return origin.ends_with(".hlo") && !text.contains("func.func");
}

OwningOpRef<ModuleOp> importText(MLIRContext &context, StringRef text,
                                 StringRef origin, bool obeysDump) {
  Module source = Module::parse(context, Text(text, origin));
  return Importer(context, source, origin, obeysDump).run();
}

} // namespace tpuc::hlo

#include "sim/assembly/Disassembler.h"

#include "sim/assembly/AssemblyLexer.h"
#include "sim/program/ProgramFile.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <set>

namespace tpusim {

static std::string spellValue(const Operand &operand, bool real = false) {
  if (operand.kind != Operand::Immediate)
    return fmt::format("{}{}", operand.kind == Operand::Scalar ? 'r' : 'v',
                       operand.value);
  if (!real)
    return std::to_string(operand.value);
  auto bits = static_cast<uint32_t>(operand.value);
  auto number = std::bit_cast<float>(bits);
  if (std::isnan(number) || std::fpclassify(number) == FP_SUBNORMAL)
    return fmt::format("{:#010x}", bits);
  return fmt::format("{}", number);
}

static std::string spellField(const Executable &executable,
                              const Instruction &instruction, int index,
                              int64_t labelOrigin) {
  const Field &field = instruction.info().fields[index];
  std::span<const Operand> operands = instruction.field(index);
  switch (field.kind) {
  case FieldKind::List: {
    std::vector<std::string> entries;
    for (const Operand &operand : operands)
      entries.push_back(spellValue(operand));
    return fmt::format("[{}]", fmt::join(entries, ", "));
  }
  case FieldKind::Address:
    return fmt::format(
        "{}[{}{}]", spaceNames[operands[0].value], spellValue(operands[1]),
        operands[2].value ? fmt::format("{:+}", operands[2].value) : "");
  case FieldKind::Choice:
    return std::string(field.choices[operands[0].value]);
  case FieldKind::Label:
    return fmt::format("L{}", operands[0].value - labelOrigin);
  case FieldKind::Buffer:
    return spellName(executable.buffers[operands[0].value].name);
  case FieldKind::Kernel:
    return spellName(executable.kernels[operands[0].value].name);
  default:
    return spellValue(operands[0], isFloat(instruction.typeOfField(index)));
  }
}

static std::string spellInstruction(const Executable &executable, size_t index,
                                    int64_t labelOrigin) {
  const Instruction &instruction = executable.code[index];
  const InstructionInfo &info = instruction.info();
  std::string text = info.mnemonic;
  if (info.types != 0 &&
      !(info.defaultsToI64() && instruction.type() == ElementType::I64))
    text += fmt::format(".{}", nameOf(instruction.type()));
  for (int i = 0; i < instruction.fieldCount(); ++i) {
    if (instruction.isDefault(i))
      continue;
    text += i == 0 ? " " : ", ";
    if (info.fields[i].style != Field::Positional)
      text += fmt::format("{}=", info.fields[i].name);
    text += spellField(executable, instruction, i, labelOrigin);
  }
  return text;
}

std::string disassemble(const Executable &executable, size_t index) {
  return spellInstruction(executable, index, 0);
}

std::string nameInstruction(const Executable &executable, size_t index) {
  std::string_view note = executable.noteOf(index);
  return fmt::format("instruction {}{}{}", index, note.empty() ? "" : " at ",
                     note);
}

std::string disassembleRange(const Executable &executable, size_t first,
                             size_t end, bool withNotes) {
  std::set<size_t> targets;
  for (const Instruction &instruction :
       std::span(executable.code).subspan(first, end - first))
    for (int i = 0; i < instruction.fieldCount(); ++i)
      if (instruction.info().fields[i].kind == FieldKind::Label)
        targets.insert(instruction.operand(i).value);

  std::string text;
  for (size_t index = first; index < end; ++index) {
    if (index == executable.loadEntry)
      text += ".load\n";
    if (targets.contains(index))
      text += fmt::format("L{}:\n", index - first);
    if (withNotes && executable.notes.contains(index))
      text += fmt::format("  .note {}\n", spellName(executable.noteOf(index)));
    text += executable.code[index].info().isVectorBody() ? "    " : "  ";
    text +=
        spellInstruction(executable, index, static_cast<int64_t>(first)) + "\n";
  }
  return text;
}

static std::string declarationOf(const Executable &executable,
                                 const Buffer &buffer) {
  std::string text = fmt::format(".{} {} {}", nameOf(buffer.role),
                                 spellName(buffer.name), buffer.type.str());
  if (buffer.isSplit())
    text += fmt::format(" of [{}] split [{}]",
                        fmt::join(buffer.sharding.wholeShape, ","),
                        fmt::join(buffer.sharding.flatSplits(), ","));
  if (!buffer.order.empty())
    text += fmt::format(" order [{}]", fmt::join(buffer.order, ","));
  text += buffer.onlyAtLoad ? " only_at_load" : "";
  if (buffer.overwrites)
    text +=
        " overwrites " + spellName(executable.buffers[*buffer.overwrites].name);
  if (buffer.data && buffer.wholeType().byteSize() <= maxPrintedConstantBytes)
    text += fmt::format(" = \"{:02x}\"", fmt::join(buffer.data->bytes, ""));
  return text;
}

static std::string declarationOf(const Executable &executable,
                                 const KernelLabel &kernel) {
  std::string text = ".kernel " + spellName(kernel.name);
  auto append = [&](std::string_view key, std::string_view value) {
    if (!value.empty())
      text += fmt::format(", {}={}", key, spellName(value));
  };
  append("tier", kernel.tier == Tier::Unspecified ? "" : nameOf(kernel.tier));
  append("source", kernel.source);
  append("module", kernel.module);
  append("reason", kernel.reason);
  append("blocks", kernel.blocks);
  append("scratch_bytes",
         kernel.scratchBytes < 0 ? "" : std::to_string(kernel.scratchBytes));
  append("library_source", kernel.librarySource);
  append("kind",
         kernel.kind == WorkKind::Unspecified ? "" : nameOf(kernel.kind));
  append("phase", kernel.phase == Phase::Forward ? "" : nameOf(kernel.phase));
  append("custom", kernel.isCustom ? "1" : "");
  append("rearranges", kernel.rearranges ? "1" : "");
  append("unfused", kernel.unfused);
  if (!kernel.product.empty())
    text += fmt::format(", product=[{}]", fmt::join(kernel.product, ","));
  for (auto [tensor, isTemporary, way, bytes] : kernel.uses)
    text +=
        fmt::format(", {}={}[{}]", nameOf(way),
                    isTemporary ? fmt::format("%{}", tensor)
                                : spellName(executable.buffers[tensor].name),
                    bytes);
  return text;
}

std::string disassemble(const Executable &executable) {
  std::string text = fmt::format(".format {}\n", programFormat);
  if (executable.cores > 1)
    text += fmt::format(".cores {}\n", executable.cores);
  if (executable.topology.chips() > 1)
    text += fmt::format(".topology \"{}\"\n", executable.topology.str());
  if (executable.policy != Policy::Unknown)
    text += fmt::format(".schedule {}{}\n", nameOf(executable.policy),
                        executable.departures.empty()
                            ? ""
                            : ", " + spellName(executable.departures));
  for (const Buffer &buffer : executable.buffers)
    text += declarationOf(executable, buffer) + "\n";
  for (size_t i = 0; i < executable.temporaries.size(); ++i) {
    const auto &[type, isInHbm, bytesAtPeak] = executable.temporaries[i];
    text += fmt::format(
        ".temporary %{} {}{}{}\n", i, type.str(), isInHbm ? "" : " on_chip",
        bytesAtPeak > 0 ? fmt::format(" at_peak {}", bytesAtPeak) : "");
  }
  for (const KernelLabel &kernel : executable.kernels)
    text += declarationOf(executable, kernel) + "\n";
  return text + "\n" +
         disassembleRange(executable, 0, executable.code.size(),
                          /*withNotes=*/true);
}

} // namespace tpusim

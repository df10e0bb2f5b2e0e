#include "runtime/device/ProgramNeeds.h"

#include "runtime/device/DeviceMemory.h"
#include "sim/support/Errors.h"
#include "sim/target/TargetSettings.h"

namespace tpusim {

int64_t hbmBytesOf(const Executable &executable) {
  int64_t bytes = 0;
  for (const Buffer &buffer : executable.buffers)
    if (!buffer.onlyAtLoad && !buffer.overwrites)
      bytes = std::min<int64_t>(
          bytes + DeviceMemory::roomFor(buffer.type.byteSize()), 1LL << 60);
  return bytes;
}

void checkCapacity(const Executable &executable, const Target &target) {
  int64_t bytes = hbmBytesOf(executable);
  if (bytes <= target.hbmBytes())
    return;
  double gib = static_cast<double>(bytes) / 0x1p30;
  int64_t chips = executable.topology.chips();
  if (chips == 1)
    throw OutOfMemory(fmt::format(
        "the program needs {:.3f} GiB of HBM, but {} has {} "
        "(hbm.gib); --topology and --auto-shard spread it over chips, and "
        "--details with a larger hbm.gib shows what holds the memory",
        gib, target.name, target.hbm.gib));
  throw OutOfMemory(fmt::format(
      "the program needs {:.3f} GiB of HBM on each of its {} chips, "
      "{:.1f} GiB in all, but {} has {} (hbm.gib); shard more of it, "
      "or take a larger slice",
      gib, chips, gib * static_cast<double>(chips), target.name,
      target.hbm.gib));
}

void checkCodeSettings(const Executable &executable, const Target &target) {
  for (const Setting &setting : settings())
    if (setting.scope == Setting::Code &&
        setting.get(executable.target) != setting.get(target))
      throw badInput(
          "the program was compiled with {} = {}, but this chip has {}",
          setting.key, setting.get(executable.target), setting.get(target));
}

void markWritable(const Executable &executable, bool atLoad,
                  std::span<Binding> bindings) {
  for (size_t i = 0; i < bindings.size(); ++i) {
    const Buffer &buffer = executable.buffers[i];
    if (buffer.role == Buffer::Role::Scratch ||
        buffer.role == (atLoad ? Buffer::Role::Prepared : Buffer::Role::Output))
      bindings[buffer.overwrites.value_or(i)].writable = true;
  }
}

static bool fallsThrough(const Instruction &instruction) {
  if (instruction.opcode() == Opcode::Halt)
    return instruction.operand(0).kind != Operand::Immediate ||
           instruction.operand(0).value != 0;
  return instruction.opcode() != Opcode::Jump &&
         instruction.opcode() != Opcode::Return;
}

std::vector<size_t> buffersReadAtLoad(const Executable &executable) {
  std::set<size_t> read;
  std::vector<bool> isReached(executable.code.size());
  std::vector<size_t> pending;
  if (executable.loadEntry)
    pending.push_back(*executable.loadEntry);
  while (!pending.empty()) {
    size_t index = pending.back();
    pending.pop_back();
    if (index == isReached.size() || isReached[index])
      continue;
    isReached[index] = true;
    const Instruction &instruction = executable.code[index];
    if (fallsThrough(instruction))
      pending.push_back(index + 1);
    for (int i = 0; i < instruction.fieldCount(); ++i)
      if (instruction.info().fields[i].kind == FieldKind::Label)
        pending.push_back(instruction.operand(i).value);
    if (instruction.opcode() != Opcode::BufferAddress)
      continue;
    size_t buffer = instruction.operand(1).value;
    buffer = executable.buffers[buffer].overwrites.value_or(buffer);
    if (executable.buffers[buffer].isGiven())
      read.insert(buffer);
  }
  return {read.begin(), read.end()};
}

} // namespace tpusim

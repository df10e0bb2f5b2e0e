#include "tools/tpuc/LayerProgram.h"

#include "sim/arch/TargetSettings.h"

#include <spdlog/spdlog.h>

#include <cmath>

namespace tpusim {

/// A table's layers have nothing to do with each other, so each need only fit
/// by itself.
static void makeRoom(Executable &executable, double layerBytes) {
  double bytes = 0;
  for (const Buffer &buffer : executable.buffers)
    bytes += static_cast<double>(buffer.type.byteSize() + 4096);
  Target &target = executable.target;
  if (auto room = static_cast<double>(target.hbmBytes());
      layerBytes > room || bytes <= room)
    return;
  const Setting &capacity = findSetting("hbm.gib");
  capacity.set(target, std::min(std::ceil(bytes / 0x1p30), capacity.most));
  spdlog::warn("each layer fits into HBM, but not all at once; the program "
               "gets hbm.gib = {}",
               target.hbm.gib);
}

/// Copies that rearrange a layer's operands count for that layer.
static void mergeKernels(Executable &executable) {
  std::map<std::string_view, int64_t> numbers;
  for (int64_t i = 0; i < std::ssize(executable.kernels); ++i)
    numbers[executable.kernels[i].name] = i;
  for (Instruction &instruction : executable.code)
    if (instruction.opcode() == Opcode::Kernel)
      if (auto row = numbers.find(
              executable.labelOf(instruction.operand(0).value).module);
          row != numbers.end())
        instruction.operand(0).value = row->second;
}

void finishLayers(Executable &executable, double layerBytes) {
  makeRoom(executable, layerBytes);
  mergeKernels(executable);
}

} // namespace tpusim

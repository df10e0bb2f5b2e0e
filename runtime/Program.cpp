#include "tpusim/Program.h"

#include "runtime/DeviceMemory.h"
#include "runtime/Tally.h"
#include "sim/arch/Assembler.h"
#include "sim/arch/Disassembler.h"
#include "sim/arch/Errors.h"
#include "sim/arch/ProgramFile.h"
#include "sim/arch/TargetFile.h"
#include "sim/arch/TargetSettings.h"
#include "sim/model/Chip.h"
#include "sim/model/SimulationContext.h"

namespace tpusim {

Program::Program(Executable executable)
    : executable(std::make_shared<Executable>(std::move(executable))) {}

Program Program::load(const std::filesystem::path &path) {
  return Program(loadExecutable(path));
}

Program Program::assemble(std::string_view text, std::string_view target) {
  return Program(tpusim::assemble(text, "assembly", loadTarget(target)));
}

void Program::save(const std::filesystem::path &path) const {
  saveExecutable(*executable, path);
}

std::string Program::disassemble() const {
  return tpusim::disassemble(*executable);
}

std::string Program::targetName() const { return executable->target.name; }

static std::vector<TensorSpec> specsOf(const Executable &executable,
                                       Buffer::Role role) {
  std::vector<TensorSpec> specs;
  for (const Buffer &buffer : executable.buffers)
    if (buffer.role == role)
      specs.push_back({buffer.name, buffer.type});
  return specs;
}

std::vector<TensorSpec> Program::inputs() const {
  return specsOf(*executable, Buffer::Role::Input);
}

std::vector<TensorSpec> Program::outputs() const {
  return specsOf(*executable, Buffer::Role::Output);
}

/// Simulates in slices, between which the run can be bounded or interrupted.
static void simulate(const Chip &chip, const Clock &clock,
                     const RunOptions &options) {
  constexpr Cycle sliceCycles = 8192;
  // Far beyond any real run, and within SystemC's 64 bits of picoseconds.
  Cycle bound = clock.cycleAt(sc_core::sc_max_time() / 4);
  if (options.maxCycles > 0)
    bound = std::min(bound, options.maxCycles);

  sc_core::sc_start(sc_core::SC_ZERO_TIME);
  while (chip.running()) {
    Cycle now = clock.now();
    if (now > bound)
      throw chip.locate(fault("the run passed its bound of {} cycles", bound));
    if (options.keepRunning && !options.keepRunning(now))
      throw chip.locate(Error(Error::Kind::Interrupted,
                              fmt::format("interrupted at cycle {}", now)));
    if (!sc_core::sc_pending_activity())
      throw chip.locate(fault("deadlock: every unit is waiting"));
    Cycle idle = clock.cycleAt(sc_core::sc_time_to_pending_activity());
    sc_core::sc_start(
        clock.delayUntil(std::min(now + idle + sliceCycles, bound + 1)));
  }
  if (const std::optional<Error> &failure = chip.failure())
    throw Error(*failure);
}

Result Program::run(const NamedTensors &inputs,
                    const RunOptions &options) const {
  Target target = executable->target;
  for (const std::string &setting : options.settings)
    applyOverride(target, setting, /*compiled=*/true);
  bool computeValues = !options.timingOnly;
  DeviceMemory memory(*executable, target, inputs, computeValues);

  SimulationContext context;
  auto &chip = context.add<Chip>("chip", target);
  auto &hbm = context.add<Hbm>("hbm", target);
  chip.memory.bind(hbm.socket);
  memory.mapInto(hbm);
  chip.start({executable.get(), memory.bindings(), computeValues});
  simulate(chip, Clock(target), options);

  Result result = {memory.outputs(),
                   tally(*executable, target, chip.statistics())};
  result.counters.computedValues = computeValues;
  result.counters.hbm.peakBytes = memory.peakBytes();
  return result;
}

} // namespace tpusim

#include "tpusim/Program.h"

#include "runtime/DeviceMemory.h"
#include "runtime/report/Page.h"
#include "runtime/report/Sequence.h"
#include "runtime/report/Tally.h"
#include "runtime/report/Trace.h"
#include "runtime/report/Waveform.h"
#include "sim/arch/Assembler.h"
#include "sim/arch/Disassembler.h"
#include "sim/arch/Errors.h"
#include "sim/arch/ProgramFile.h"
#include "sim/arch/TargetFile.h"
#include "sim/arch/TargetSettings.h"
#include "sim/exec/ScalarExecutor.h"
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

int64_t Program::hbmBytes() const { return hbmBytesOf(*executable); }

/// Simulates in slices, between which the run can be bounded or interrupted.
static void simulate(const Executable &executable, const Chip &chip,
                     const Clock &clock, const RunOptions &options) {
  constexpr Cycle sliceCycles = 8192;
  // Far beyond any real run, and within SystemC's 64 bits of picoseconds.
  Cycle bound = clock.cycleAt(sc_core::sc_max_time() / 4);
  if (options.maxCycles > 0)
    bound = std::min(bound, options.maxCycles);

  sc_core::sc_start(sc_core::SC_ZERO_TIME);
  while (chip.running()) {
    Cycle now = clock.now();
    if (now > bound)
      throw chip.leadingCore().locate(
          fault("the run passed its bound of {} cycles", bound));
    size_t label = chip.leadingCore().currentLabel();
    if (options.keepRunning &&
        !options.keepRunning({now, executable.labelOf(label).name, label,
                              executable.kernels.size()}))
      throw chip.leadingCore().locate(
          Error(Error::Kind::Interrupted,
                fmt::format("interrupted at cycle {}", now)));
    if (!sc_core::sc_pending_activity())
      throw chip.leadingCore().describeDeadlock();
    Cycle idle = clock.cycleAt(sc_core::sc_time_to_pending_activity());
    sc_core::sc_start(
        clock.delayUntil(std::min(now + idle + sliceCycles, bound + 1)));
  }
}

static std::vector<std::unique_ptr<Report>>
createReports(const Executable &executable, const Target &target,
              const RunOptions &options) {
  std::vector<std::unique_ptr<Report>> reports;
  if (!options.trace.path.empty())
    reports.push_back(createTrace(executable, target, options.trace));
  if (!options.vcd.empty())
    reports.push_back(createWaveform(target, options.vcd));
  if (!options.html.empty())
    reports.push_back(createPage(executable, target, options.html));
  return reports;
}

/// A kernel that only passes a NaN on is not the one to blame.
static Error blameNan(const Error &error, const DeviceMemory &memory) {
  for (const auto &[name, tensor] : memory.givenTensors())
    if (containsNan(tensor.type().element, tensor.bytes()))
      return {error.kind(), fmt::format("'{}' holds a NaN before the run; {}",
                                        name, error.what())};
  return error;
}

/// One launch, in a simulation of its own.
static ChipStatistics execute(const Launch &launch, const Target &target,
                              const DeviceMemory &memory,
                              const RunOptions &options) {
  SimulationContext context;
  auto &chip = context.add<Chip>("chip", target);
  auto &hbm = context.add<Hbm>("hbm", target);
  chip.memory.bind(hbm.socket);
  memory.mapInto(hbm);
  chip.start(launch);
  simulate(*launch.executable, chip, Clock(target), options);
  if (const std::optional<Error> &failure = chip.failure())
    throw failure->kind() == Error::Kind::CheckFailed
        ? blameNan(*failure, memory)
        : *failure;
  return chip.statistics();
}

static Target targetOf(const Executable &executable,
                       const RunOptions &options) {
  Target target = executable.target;
  for (const std::string &setting : options.settings)
    applyOverride(target, setting, /*compiled=*/true);
  return target;
}

static Result runOnce(const Executable *executable, const NamedTensors &inputs,
                      const RunOptions &options, bool computeValues) {
  Target target = targetOf(*executable, options);
  if (options.checkNan && options.timingOnly)
    throw badInput(
        "a check for NaN needs inputs and values, not a timing-only run");
  DeviceMemory memory(*executable, target, inputs, computeValues);
  std::vector<std::unique_ptr<Report>> reports =
      createReports(*executable, target, options);
  auto launchOf = [&](bool atLoad, size_t entry) -> Launch {
    return {executable, memory.bindings(atLoad), computeValues,
            options.checkNan, entry};
  };
  auto count = [&](const Launch &launch) {
    return tally(*executable, target, execute(launch, target, memory, options),
                 memory.peakBytes());
  };

  int64_t loadCycles = 0;
  if (std::optional<size_t> entry = executable->loadEntry)
    loadCycles = count(launchOf(/*atLoad=*/true, *entry)).cycles;
  Launch launch = launchOf(/*atLoad=*/false, 0);
  for (const std::unique_ptr<Report> &report : reports)
    launch.observers.push_back(report.get());
  Result result = {memory.outputs(), count(launch)};
  result.counters.loadCycles = loadCycles;
  result.counters.computedValues = !options.timingOnly;
  for (const std::unique_ptr<Report> &report : reports)
    report->complete(result.counters);
  return result;
}

Result Program::run(const NamedTensors &inputs,
                    const RunOptions &options) const {
  try {
    return runOnce(executable.get(), inputs, options, !options.timingOnly);
  } catch (const Error &error) {
    if (!options.timingOnly || error.kind() != Error::Kind::BadInput ||
        !hasAllValues(*executable, inputs))
      throw;
  }
  // A branch may depend on what kernels compute, and everything is at hand.
  return {{}, runOnce(executable.get(), inputs, options, true).counters};
}

Counters Program::timeSequence(const std::vector<Program> &programs,
                               const RunOptions &options) {
  std::vector<const Executable *> executables;
  executables.reserve(programs.size());
  for (const Program &program : programs)
    executables.push_back(program.executable.get());
  Sequence sequence(executables);
  Target target = targetOf(sequence.executable(), options);
  sequence.reports = createReports(sequence.executable(), target, options);
  int64_t peakBytes = 0;
  for (const Executable *executable : executables) {
    DeviceMemory memory(*executable, target, {}, /*computeValues=*/false);
    peakBytes = std::max(peakBytes, memory.peakBytes());
    sequence.begin(executable);
    sequence.end(execute({.executable = executable,
                          .bindings = memory.bindings(/*atLoad=*/false),
                          .computeValues = false,
                          .observers = {&sequence}},
                         target, memory, options));
  }
  Counters counters =
      tally(sequence.executable(), target, sequence.statistics(), peakBytes);
  sequence.complete(counters);
  return counters;
}

} // namespace tpusim

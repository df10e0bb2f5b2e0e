#include "tpusim/Program.h"

#include "runtime/device/NanSearch.h"
#include "runtime/device/Pod.h"
#include "runtime/report/Page.h"
#include "runtime/report/Sequence.h"
#include "runtime/report/Tally.h"
#include "runtime/report/Trace.h"
#include "runtime/report/Waveform.h"
#include "runtime/tensors/Matching.h"
#include "sim/assembly/Assembler.h"
#include "sim/assembly/Disassembler.h"
#include "sim/program/ProgramFile.h"
#include "sim/support/Errors.h"
#include "sim/support/OutputPaths.h"
#include "sim/target/TargetFile.h"
#include "sim/target/TargetSettings.h"

namespace tpusim {

Program::Program(Executable executable)
    : executable(std::make_shared<Executable>(std::move(executable))),
      interface(std::make_shared<Interface>()) {}

Program Program::load(const std::filesystem::path &path) {
  auto interface = std::make_shared<Interface>();
  Program program(loadExecutable(path, interface.get()));
  program.interface = interface;
  return program;
}

Program Program::assemble(std::string_view text, std::string_view target) {
  return Program(tpusim::assemble(text, "assembly", loadTarget(target)));
}

void Program::save(const std::filesystem::path &path) const {
  saveExecutable(*executable, path, *interface);
}

std::string Program::disassemble() const {
  return tpusim::disassemble(*executable);
}

Program Program::withSources(
    const std::function<std::string(const std::string &)> &rewrite) const {
  Executable copy = *executable;
  for (KernelLabel &kernel : copy.kernels)
    kernel.source = rewrite(kernel.source);
  for (auto &[instruction, note] : copy.notes)
    note = rewrite(note);
  Program program(std::move(copy));
  program.interface = interface;
  return program;
}

std::string Program::targetName() const { return executable->target.name; }

static std::vector<TensorSpec> specsOf(const Executable &executable,
                                       Buffer::Role role) {
  std::vector<TensorSpec> specs;
  for (const Buffer &buffer : executable.buffers)
    if (buffer.role == role)
      specs.push_back({buffer.name, buffer.wholeType()});
  return specs;
}

std::vector<TensorSpec> Program::inputs() const {
  return specsOf(*executable, Buffer::Role::Input);
}

std::vector<TensorSpec> Program::outputs() const {
  return specsOf(*executable, Buffer::Role::Output);
}

std::vector<TensorSpec> Program::arguments() const {
  std::vector<TensorSpec> specs;
  for (const Buffer &buffer : executable->buffers)
    if (buffer.isGiven())
      specs.push_back({buffer.name, buffer.wholeType()});
  return specs;
}

std::string Program::signature() const { return interface->signature; }

std::string Program::topology() const { return executable->topology.str(); }

int64_t Program::hbmBytes() const { return hbmBytesOf(*executable); }

static std::vector<std::unique_ptr<Report>>
createReports(const Executable &executable, const Target &target,
              const RunOptions &options) {
  checkOutputPaths({}, {{"the trace", options.trace.path},
                        {"the waveform", options.vcd},
                        {"the page", options.html}});
  std::vector<std::unique_ptr<Report>> reports;
  if (!options.trace.path.empty())
    reports.push_back(createTrace(executable, target, options.trace));
  if (!options.vcd.empty())
    reports.push_back(createWaveform(target, options.vcd));
  if (!options.html.empty())
    reports.push_back(createPage(executable, target, options.html));
  return reports;
}

static Target targetOf(const Executable &executable,
                       const RunOptions &options) {
  Target target = executable.target;
  applyOverrides(target, options.settings, /*compiled=*/true);
  return target;
}

int64_t Program::hbmCapacity(const RunOptions &options) const {
  Target target = targetOf(*executable, options);
  checkCapacity(*executable, target, hbmBytes());
  return target.hbmBytes() * executable->topology.chips();
}

namespace {
/// How much of a run is simulated, from the least to the most.
enum class Depth { DistinctChips, AllChips, Values };
} // namespace

static std::variant<Result, Undecided> runAt(Depth depth,
                                             const Executable &executable,
                                             const NamedTensors &inputs,
                                             const RunOptions &options) {
  Target target = targetOf(executable, options);
  std::optional<NanWatch> chosen =
      options.checkNan ? chooseNanWatch(executable, target, inputs, options)
                       : std::nullopt;
  NanWatch *nanWatch = chosen ? &*chosen : nullptr;
  Pod pod(executable, target, inputs, depth == Depth::Values,
          depth == Depth::DistinctChips);
  std::vector<std::unique_ptr<Report>> reports =
      createReports(executable, target, options);
  std::vector<Report *> watching;
  std::ranges::transform(reports, std::back_inserter(watching),
                         [](const auto &report) { return report.get(); });
  auto count = [&](const auto &launched) {
    return tally(executable, target, std::get<PodStatistics>(launched),
                 pod.peakBytes());
  };

  int64_t loadCycles = 0;
  if (executable.loadEntry) {
    auto loaded = pod.launch(/*atLoad=*/true, {}, options, nanWatch);
    if (auto *undecided = std::get_if<Undecided>(&loaded))
      return *undecided;
    loadCycles = count(loaded).cycles;
  }
  auto launched = pod.launch(/*atLoad=*/false, watching, options, nanWatch);
  if (auto *undecided = std::get_if<Undecided>(&launched))
    return *undecided;
  Counters counters = count(launched);
  counters.loadCycles = loadCycles;
  counters.computedValues = depth == Depth::Values;
  for (Report *report : watching)
    report->complete(counters);
  return Result{options.timingOnly ? std::vector<Tensor>() : pod.outputs(),
                std::move(counters)};
}

/// A timing-only run starts at the least depth. Where that leaves a branch or
/// an extent undecided, it starts again at the depth that has the value.
Result Program::run(const NamedTensors &inputs,
                    const RunOptions &options) const {
  if (options.checkNan && options.timingOnly)
    throw badInput(
        "a check for NaN needs inputs and values, not a timing-only run");
  if (options.maxCycles < 0)
    throw badInput(
        "the bound on cycles is {}, but must be positive, or 0 for none",
        options.maxCycles);
  NamedTensors given =
      matchTensors(*executable, *interface, inputs, Given::InputsOrWeights);
  Depth depth = Depth::Values;
  if (options.timingOnly)
    depth = !options.allChips && Pod::canFold(*executable)
                ? Depth::DistinctChips
                : Depth::AllChips;
  while (true) {
    auto outcome = runAt(depth, *executable, given, options);
    if (auto *result = std::get_if<Result>(&outcome))
      return std::move(*result);
    const Undecided &undecided = std::get<Undecided>(outcome);
    if (depth == Depth::DistinctChips && !undecided.isComputed)
      depth = Depth::AllChips;
    else if (depth != Depth::Values && hasAllValues(*executable, given))
      depth = Depth::Values;
    else
      throw undecided.error;
  }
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
    Pod pod(*executable, target, {}, /*computeValues=*/false, /*folds=*/false);
    peakBytes = std::max(peakBytes, pod.peakBytes());
    sequence.begin(executable);
    Report *watching = &sequence;
    auto launched = pod.launch(/*atLoad=*/false, {&watching, 1}, options);
    if (auto *undecided = std::get_if<Undecided>(&launched))
      throw undecided->error;
    sequence.end(std::get<PodStatistics>(launched));
  }
  Counters counters =
      tally(sequence.executable(), target, sequence.statistics(), peakBytes);
  sequence.complete(counters);
  return counters;
}

} // namespace tpusim

#include "tpusim/Program.h"

#include "runtime/Pod.h"
#include "runtime/report/Page.h"
#include "runtime/report/Sequence.h"
#include "runtime/report/Tally.h"
#include "runtime/report/Trace.h"
#include "runtime/report/Waveform.h"
#include "sim/arch/Assembler.h"
#include "sim/arch/Disassembler.h"
#include "sim/arch/Errors.h"
#include "sim/arch/OutputPaths.h"
#include "sim/arch/ProgramFile.h"
#include "sim/arch/TargetFile.h"
#include "sim/arch/TargetSettings.h"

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

Program Program::withSources(
    const std::function<std::string(const std::string &)> &rewrite) const {
  Executable copy = *executable;
  for (KernelLabel &kernel : copy.kernels)
    kernel.source = rewrite(kernel.source);
  for (auto &[instruction, note] : copy.notes)
    note = rewrite(note);
  return Program(std::move(copy));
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

static Result runOn(const Executable &executable, const NamedTensors &inputs,
                    const RunOptions &options, bool computeValues, bool folds) {
  Target target = targetOf(executable, options);
  if (options.checkNan && options.timingOnly)
    throw badInput(
        "a check for NaN needs inputs and values, not a timing-only run");
  Pod pod(executable, target, inputs, computeValues, folds);
  std::vector<std::unique_ptr<Report>> reports =
      createReports(executable, target, options);
  std::vector<Report *> watching;
  std::ranges::transform(reports, std::back_inserter(watching),
                         [](const auto &report) { return report.get(); });
  auto count = [&](bool atLoad, std::span<Report *const> observers) {
    return tally(executable, target, pod.launch(atLoad, observers, options),
                 pod.peakBytes());
  };

  int64_t loadCycles = executable.loadEntry ? count(true, {}).cycles : 0;
  Counters counters = count(/*atLoad=*/false, watching);
  counters.loadCycles = loadCycles;
  counters.computedValues = !options.timingOnly;
  for (Report *report : watching)
    report->complete(counters);
  return {pod.outputs(), std::move(counters)};
}

static Result runOnce(const Executable *executable, const NamedTensors &inputs,
                      const RunOptions &options, bool computeValues) {
  if (!computeValues && !options.allChips && Pod::canFold(*executable)) {
    try {
      return runOn(*executable, inputs, options, false, /*folds=*/true);
    } catch (const Error &error) {
      if (error.kind() != Error::Kind::BadInput)
        throw;
    }
  }
  return runOn(*executable, inputs, options, computeValues, /*folds=*/false);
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
    Pod pod(*executable, target, {}, /*computeValues=*/false, /*folds=*/false);
    peakBytes = std::max(peakBytes, pod.peakBytes());
    sequence.begin(executable);
    Report *watching = &sequence;
    sequence.end(pod.launch(/*atLoad=*/false, {&watching, 1}, options));
  }
  Counters counters =
      tally(sequence.executable(), target, sequence.statistics(), peakBytes);
  sequence.complete(counters);
  return counters;
}

} // namespace tpusim

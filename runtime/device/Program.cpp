#include "tpusim/Program.h"

#include "runtime/device/DeviceState.h"
#include "runtime/device/ProgramNeeds.h"
#include "sim/assembly/Assembler.h"
#include "sim/assembly/Disassembler.h"
#include "sim/program/ProgramFile.h"
#include "sim/support/Errors.h"
#include "sim/target/TargetFile.h"
#include "sim/target/TargetSettings.h"

namespace tpusim {

Program::Program(Executable executable)
    : executable(std::make_shared<Executable>(std::move(executable))),
      interface(std::make_shared<Interface>()),
      analysis(std::make_shared<ProgramAnalysis>(*this->executable)) {}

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

Program Program::withPlaces(
    const std::function<KernelPlace(const std::string &)> &locate) const {
  auto copy = std::make_shared<Executable>(*executable);
  for (KernelLabel &kernel : copy->kernels) {
    KernelPlace place = locate(kernel.source);
    const auto *phase = std::ranges::find(phaseNames, place.phase);
    if (phase == std::end(phaseNames))
      throw badInput("there is no phase '{}'", place.phase);
    kernel.source = std::move(place.source);
    kernel.librarySource = std::move(place.librarySource);
    kernel.module = std::move(place.module);
    kernel.phase = static_cast<Phase>(phase - phaseNames);
  }
  Program program = *this;
  program.executable = copy;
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

static Target targetOf(const Executable &executable,
                       const RunOptions &options) {
  Target target = executable.target;
  applyOverrides(target, options.settings, /*compiled=*/true);
  return target;
}

int64_t Program::hbmCapacity(const RunOptions &options) const {
  Target target = targetOf(*executable, options);
  checkCapacity(*executable, target);
  return target.hbmBytes() * executable->topology.chips();
}

Result Program::run(const NamedTensors &inputs,
                    const RunOptions &options) const {
  Device device(targetOf(*executable, options), executable->topology);
  RunOptions launching = options;
  launching.settings.clear();
  launching.discardOutputs |= options.timingOnly;
  LaunchResult launched =
      device.run(*this, {inputs.begin(), inputs.end()}, launching);
  Result result = {.counters = std::move(launched.counters)};
  for (const DeviceBuffer &output : launched.outputs)
    result.outputs.push_back(output.share());
  return result;
}

} // namespace tpusim

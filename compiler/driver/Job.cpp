#include "compiler/driver/Job.h"

#include "compiler/driver/Autotune.h"
#include "compiler/driver/Import.h"
#include "compiler/driver/LayerProgram.h"
#include "compiler/driver/Report.h"
#include "runtime/tensors/ComplexOutputs.h"
#include "runtime/tensors/Matching.h"
#include "sim/assembly/Assembler.h"
#include "sim/assembly/Disassembler.h"
#include "sim/program/ProgramFile.h"
#include "sim/support/Errors.h"
#include "sim/support/OutputPaths.h"
#include "sim/support/Text.h"
#include "sim/target/TargetSettings.h"

namespace tpuc {

using namespace tpusim;

namespace {

/// `weights` has the buffers' own names and types.
void attachWeights(Executable &executable, const NamedTensors &weights) {
  for (Buffer &buffer : executable.buffers) {
    if (auto weight = weights.find(buffer.name); weight != weights.end()) {
      buffer.role = Buffer::Role::Constant;
      buffer.data = {weight->second.owner(), weight->second.bytes()};
    }
  }
}

void attachWeightsFile(Executable &executable, const Interface &interface,
                       const std::string &path) {
  NamedTensors tensors = readTensors(path);
  NamedTensors weights = at(path, [&] {
    return matchTensors(executable, interface, tensors, Given::Weights);
  });
  if (weights.empty())
    throw badInput("{}: it holds no weight that the program uses", path);
  attachWeights(executable, weights);
}

/// Empty for the standard output.
std::filesystem::path outputOf(const Job &job) {
  if (!job.emit.empty())
    return job.output == "-" ? "" : job.output;
  if (!job.output.empty())
    return job.output;
  return std::filesystem::path(job.model).filename().replace_extension(".tpux");
}

void print(const Job &job, std::string_view text) {
  if (outputOf(job).empty())
    fmt::print("{}", text);
  else
    writeFile(outputOf(job), text);
}

void finish(const Job &job, const Executable &executable,
            const Interface &interface = {}) {
  if (job.emit == "asm")
    return print(job, disassemble(executable));
  saveExecutable(executable, outputOf(job), interface);
}

/// Assembly may name a pod itself.
void setTopology(Executable &executable, const Job &job) {
  Topology given = Topology::parse(job.options.topology, executable.target);
  if (executable.topology.chips() > 1 &&
      executable.topology.str() != given.str())
    throw badInput("{}: the file's .topology is {}, but --topology is {}",
                   job.model, executable.topology.str(), given.str());
  executable.topology = given;
}

} // namespace

void runJob(Job job) {
  Options &options = job.options;
  options.target = loadTarget(job.target);
  applyOverrides(options.target, job.settings, /*compiled=*/false);

  const std::string &model = job.model;
  checkOutputPaths({{"the model", model},
                    {"the weights", job.weights},
                    {"the target file", targetFileOf(job.target)}},
                   {{"the output", outputOf(job)}});
  std::string extension = std::filesystem::path(model).extension();
  if (extension == ".tpux" && job.emit == "asm")
    return finish(job, loadExecutable(model));
  ImportedModel source = job.isStaged ? readStagedModel(model)
                                      : importModel(model, options.shapes);
  if (extension == ".pt2")
    options.shapes.clear();
  if (job.autotune && source.layers.empty())
    options = autotune(source.text, model, options);
  if (!job.emit.empty() && job.emit != "asm") {
    if (extension == ".s")
      throw badInput("{}: assembly has no stage '{}'", model, job.emit);
    return print(job, compileToText(source.text, model, options, job.emit));
  }
  Choices choices;
  std::vector<size_t> complexOutputs;
  Executable executable;
  if (extension == ".s")
    executable = assemble(source.text, model, options.target);
  else if (!source.layers.empty())
    executable =
        compileLayers(source.layers, model, options, job.autotune, choices);
  else
    executable =
        compile(source.text, model, options,
                job.report || options.explains || options.autoShard ? &choices
                                                                    : nullptr,
                &complexOutputs);
  source.interface.signature =
      withComplexOutputs(source.interface.signature, complexOutputs);
  if (extension == ".s" && !options.topology.empty())
    setTopology(executable, job);
  attachWeights(executable,
                matchTensors(executable, {}, source.weights, Given::Weights));
  if (!job.weights.empty())
    attachWeightsFile(executable, source.interface, job.weights);
  finish(job, executable, source.interface);
  if (job.report || (options.autoShard && job.emit.empty()))
    fmt::print("{}", describeSharding(executable, choices.parallelism));
  if (job.report)
    fmt::print("{}", describeKernels(executable, choices.kernels));
  for (const std::string &line : choices.declined)
    fmt::print("{}\n", printable(line));
  if (options.explains && choices.declined.empty())
    fmt::print("No fusion or placement was declined.\n");
}

} // namespace tpuc

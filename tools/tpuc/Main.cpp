#include "compiler/driver/Autotune.h"
#include "compiler/driver/Compiler.h"
#include "compiler/driver/Import.h"
#include "compiler/driver/LayerProgram.h"
#include "compiler/driver/Report.h"
#include "runtime/tensors/Matching.h"
#include "sim/assembly/Assembler.h"
#include "sim/assembly/Disassembler.h"
#include "sim/program/ProgramFile.h"
#include "sim/support/Errors.h"
#include "sim/support/OutputPaths.h"
#include "sim/target/TargetFile.h"
#include "sim/target/TargetSettings.h"
#include "tools/flags/CommandLine.h"
#include "tools/tpuc/Conflicts.h"

#include <CLI/CLI.hpp>
#include <spdlog/spdlog.h>

using namespace tpusim;

namespace {

const std::map<std::string, int> precisions = {
    {"default", 1}, {"high", 3}, {"highest", 6}};
const std::map<std::string, tpuc::Stage> stages = {
    {"stablehlo", tpuc::Stage::Stablehlo},
    {"linalg", tpuc::Stage::Linalg},
    {"kernels", tpuc::Stage::Kernels},
    {"tpu", tpuc::Stage::Tpu}};

struct Arguments {
  std::string model, output, weights, emit;
  std::string target{defaultTargetName};
  std::vector<std::string> settings;
  std::string precision = "default", schedule = "best";
  bool autotune = false, report = false, verbose = false, isStaged = false;
  tpuc::Options options;
};

void declareArguments(CLI::App &app, Arguments &arguments) {
  app.add_option("MODEL", arguments.model,
                 ".pt2, .mlir or .mlirbc (StableHLO or linalg), .hlo, a .csv "
                 "of layers, a "
                 "jax.export artifact, .s, or a .tpux to disassemble")
      ->required();
  app.add_option(
      "-o,--output", arguments.output,
      "Default: MODEL's name with .tpux, here; standard output for --emit");
  app.add_option(
         "--target", arguments.target,
         fmt::format("{}, or a .toml file", fmt::join(presetNames(), ", ")))
      ->capture_default_str();
  app.add_option("--set", arguments.settings, "Change a setting of the target")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  app.add_option("--topology", arguments.options.topology,
                 "The chips of a pod, as 2x4 or as a count; by default, as "
                 "many as the model's mesh has")
      ->type_name("AxB[xC][:mesh|:torus]");
  app.add_flag("--auto-shard", arguments.options.autoShard,
               "Choose how the chips share the work, and print the choice");
  app.add_option("--shape", arguments.options.shapes,
                 "Give an input with dynamic dimensions its shape")
      ->type_name("NAME=AxBxC")
      ->allow_extra_args(false);
  app.add_option("--matmul-precision", arguments.precision,
                 "One, three or six bf16 passes for an f32 product")
      ->check(CLI::IsMember(precisions))
      ->capture_default_str();
  app.add_option("--schedule", arguments.schedule,
                 "Our fastest code, or what XLA gets on a real chip")
      ->check(CLI::IsMember({"best", "xla"}))
      ->capture_default_str();
  app.add_option("--weights", arguments.weights,
                 ".safetensors or .npz with values for the model's weights");
  app.add_option("--emit", arguments.emit,
                 "Print this stage instead of a program")
      ->check(CLI::IsMember({"stablehlo", "linalg", "kernels", "tpu", "asm"}));
  app.add_flag("!--no-fusion", arguments.options.fusion,
               "Give each operation a kernel of its own");
  app.add_flag("!--no-blockwise-attention",
               arguments.options.blockwiseAttention,
               "Let attention write its scores out");
  app.add_flag(
      "!--no-vmem-residency", arguments.options.vmemResidency,
      "Pass every tensor between kernels through HBM, and prefetch nothing");
  app.add_option("--blocks", arguments.options.pinnedBlocks,
                 "Pin the block sizes of a kernel, or of all matrix kernels")
      ->type_name("[KERNEL=]AxBxC")
      ->allow_extra_args(false);
  app.add_flag("--autotune", arguments.autotune,
               "Search block sizes with the simulator");
  app.add_flag("--report", arguments.report,
               "Print what each kernel fused, and its blocks")
      ->excludes("--emit");
  app.add_flag("--force-scalar", arguments.options.forceScalar,
               "Compute everything on the scalar unit, as a check");
  app.add_flag("--verify-each", arguments.options.verifyEach,
               "Verify the IR after every pass");
  app.add_flag("-v,--verbose", arguments.verbose, "Log the time of each pass");
  // Not for users: tpusim.compile says with it that it wrote MODEL itself.
  app.add_flag("--staged", arguments.isStaged)->group("");
}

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
std::filesystem::path outputOf(const Arguments &arguments) {
  if (!arguments.emit.empty())
    return arguments.output == "-" ? "" : arguments.output;
  if (!arguments.output.empty())
    return arguments.output;
  return std::filesystem::path(arguments.model)
      .filename()
      .replace_extension(".tpux");
}

void print(const Arguments &arguments, std::string_view text) {
  if (outputOf(arguments).empty())
    fmt::print("{}", text);
  else
    writeFile(outputOf(arguments), text);
}

void finish(const Arguments &arguments, const Executable &executable,
            const Interface &interface = {}) {
  if (arguments.emit == "asm")
    return print(arguments, disassemble(executable));
  saveExecutable(executable, outputOf(arguments), interface);
}

/// Assembly may name a pod itself.
void setTopology(Executable &executable, const Arguments &arguments) {
  Topology given =
      Topology::parse(arguments.options.topology, executable.target);
  if (executable.topology.chips() > 1 &&
      executable.topology.str() != given.str())
    throw badInput("{}: the file's .topology is {}, but --topology is {}",
                   arguments.model, executable.topology.str(), given.str());
  executable.topology = given;
}

void compileModel(Arguments &arguments) {
  if (arguments.verbose)
    spdlog::set_level(spdlog::level::debug);
  tpuc::Options &options = arguments.options;
  options.target = loadTarget(arguments.target);
  applyOverrides(options.target, arguments.settings, /*compiled=*/false);
  options.followsXla = arguments.schedule == "xla";
  options.matmulPasses = precisions.at(arguments.precision);

  const std::string &model = arguments.model;
  checkOutputPaths({{"the model", model},
                    {"the weights", arguments.weights},
                    {"the target file", targetFileOf(arguments.target)}},
                   {{"the output", outputOf(arguments)}});
  std::string extension = std::filesystem::path(model).extension();
  if (extension == ".tpux" && arguments.emit == "asm")
    return finish(arguments, loadExecutable(model));
  ImportedModel source = arguments.isStaged
                             ? readStagedModel(model)
                             : importModel(model, options.shapes);
  if (extension == ".pt2")
    options.shapes.clear();
  if (arguments.autotune && source.layers.empty())
    options = autotune(source.text, model, options);
  if (auto stage = stages.find(arguments.emit); stage != stages.end()) {
    if (extension == ".s")
      throw badInput("{}: assembly has no stage '{}'", model, arguments.emit);
    return print(arguments,
                 compileToText(source.text, model, options, stage->second));
  }
  tpuc::Choices choices;
  Executable executable;
  if (extension == ".s")
    executable = assemble(source.text, model, options.target);
  else if (!source.layers.empty())
    executable = compileLayers(source.layers, model, options,
                               arguments.autotune, choices);
  else
    executable =
        compile(source.text, model, options,
                arguments.report || options.autoShard ? &choices : nullptr);
  if (extension == ".s" && !options.topology.empty())
    setTopology(executable, arguments);
  attachWeights(executable,
                matchTensors(executable, {}, source.weights, Given::Weights));
  if (!arguments.weights.empty())
    attachWeightsFile(executable, source.interface, arguments.weights);
  finish(arguments, executable, source.interface);
  if (arguments.report || (options.autoShard && arguments.emit.empty()))
    fmt::print("{}", describeSharding(executable, choices.parallelism));
  if (arguments.report)
    fmt::print("{}", describeKernels(executable, choices.kernels));
}

} // namespace

int main(int argc, char **argv) {
  CLI::App app("Compiles a model for the simulated TPU.", "tpuc");
  Arguments arguments;
  declareArguments(app, arguments);
  return runTool(app, argc, argv, [&] {
    refuseConflicts(app);
    compileModel(arguments);
    return 0;
  });
}

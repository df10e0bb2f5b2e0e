#include "compiler/driver/Job.h"
#include "tools/flags/CommandLine.h"
#include "tools/tpuc/Conflicts.h"
#include "tools/tpuc/Server.h"

#include <CLI/CLI.hpp>
#include <spdlog/spdlog.h>

using namespace tpusim;

namespace {

const std::map<std::string, int> precisions = {
    {"default", 1}, {"high", 3}, {"highest", 6}};

struct Arguments : tpuc::Job {
  std::string precision = "default", schedule;
  bool verbose = false;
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
                 "Our fastest code, or what XLA gets on a real chip; by "
                 "default best, but xla for a dump from a TPU")
      ->check(CLI::IsMember({"best", "xla"}));
  app.add_flag("--tuned-kernels", arguments.options.tunedKernels,
               "With --schedule xla, give attention and experts tuned kernels");
  app.add_option("--weights", arguments.weights,
                 ".safetensors or .npz with values for the model's weights");
  std::vector<std::string> stages = tpuc::stageNames();
  stages.emplace_back("asm");
  app.add_option("--emit", arguments.emit,
                 "Print this stage instead of a program")
      ->check(CLI::IsMember(stages));
  app.add_flag("!--no-fusion", arguments.options.fusion,
               "Give each operation a kernel of its own");
  app.add_flag("!--no-blockwise-attention",
               arguments.options.blockwiseAttention,
               "Let attention write its scores out");
  app.add_flag("!--no-block-skipping", arguments.options.blockSkipping,
               "Let attention compute the blocks that its mask hides");
  app.add_flag(
      "!--no-vmem-residency", arguments.options.vmemResidency,
      "Pass every tensor between kernels through HBM, and prefetch nothing");
  app.add_flag("!--no-collective-overlap", arguments.options.overlap,
               "Wait for each collective as soon as it has started");
  app.add_flag(
      "!--no-layer-folding", arguments.options.foldsLayers,
      "Compile each of a model's equal layers; this only takes longer");
  app.add_option("--blocks", arguments.options.pinnedBlocks,
                 "Pin the block sizes of a kernel, or of all matrix kernels")
      ->type_name("[KERNEL=]AxBxC")
      ->allow_extra_args(false);
  app.add_flag("--autotune", arguments.autotune,
               "Search block sizes with the simulator");
  app.add_flag("--report", arguments.report,
               "Print what each kernel fused, and its blocks")
      ->excludes("--emit");
  app.add_flag("--explain", arguments.options.explains,
               "Print why fusions and placements in VMEM were declined")
      ->excludes("--emit");
  app.add_option(
         "--print-ir-after", arguments.options.printAfter,
         "Print the IR after this pass, or after all, to the standard error")
      ->type_name("PASS")
      ->allow_extra_args(false);
  app.add_flag("--force-scalar", arguments.options.forceScalar,
               "Compute everything on the scalar unit, as a check");
  app.add_flag("--verify-each", arguments.options.verifyEach,
               "Verify the IR after every pass");
  app.add_flag("-v,--verbose", arguments.verbose, "Log the time of each pass");
  // Not for users: tpusim.compile says with it that it wrote MODEL itself.
  app.add_flag("--staged", arguments.isStaged)->group("");
}

int runCommandLine(int argc, char **argv) {
  CLI::App app("Compiles a model for the simulated TPU.", "tpuc");
  Arguments arguments;
  declareArguments(app, arguments);
  return runTool(app, argc, argv, [&] {
    refuseConflicts(app);
    if (arguments.verbose)
      spdlog::set_level(spdlog::level::debug);
    if (!arguments.schedule.empty())
      arguments.options.followsXla = arguments.schedule == "xla";
    arguments.options.matmulPasses = precisions.at(arguments.precision);
    tpuc::runJob(arguments);
    return 0;
  });
}

} // namespace

int main(int argc, char **argv) {
  if (argc == 2 && argv[1] == std::string_view("--serve"))
    return serve(runCommandLine);
  return runCommandLine(argc, argv);
}

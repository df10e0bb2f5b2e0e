/// The subcommands that describe the machine.

#include "runtime/analysis/Accuracy.h"
#include "runtime/report/ReferencePages.h"
#include "sim/cost/MatrixUnitSpec.h"
#include "sim/target/TargetFile.h"
#include "tools/tpusim/Commands.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

namespace tpusim {

static void listPresets() {
  constexpr auto row =
      "{:9} {:>5} {:>5} {:>9} {:>13} {:>9} {:>8} {:>9}  {}{}\n";
  fmt::print(row, "name", "MHz", "cores", "MXUs", "bf16 TFLOP/s", "VMEM MiB",
             "HBM GiB", "HBM GB/s", "timing", "");
  for (std::string_view name : presetNames()) {
    Target target = loadTarget(name);
    MatrixUnitSpec mxu(target);
    double teraflops =
        2e-6 * target.clockMhz * static_cast<double>(mxu.peakMacsPerCycle());
    fmt::print(row, name, target.clockMhz, target.cores,
               fmt::format("{} x {}", target.mxu.count, mxu.tileWidth()),
               fmt::format("{:.0f}", teraflops), target.vmem.mib,
               target.hbm.gib, target.hbm.gbPerS, validationOf(name),
               name == defaultTargetName ? " (default)" : "");
  }
  fmt::print(
      "\nAn error is the mean over held-out timings, with --schedule xla. "
      "docs/reference/validation.md has it for each family of workloads.\n"
      "tpu-v2, tpu-v3 and tpu-v7 are one of the chip's two cores.\n"
      "The SparseCore and the host link are not modelled.\n");
}

Command declareTargets(CLI::App &app) {
  auto name = std::make_shared<std::string>();
  app.add_option("NAME", *name, "A preset or a .toml file");
  return [name] {
    if (name->empty())
      listPresets();
    else
      fmt::print("{}", printTarget(loadTarget(*name)));
    return 0;
  };
}

Command declareReference(CLI::App &app) {
  auto page = std::make_shared<std::string>();
  app.add_option("PAGE", *page)
      ->required()
      ->check(CLI::IsMember({"instructions", "settings"}));
  return [page] {
    fmt::print("{}", *page == "settings" ? printSettingsReference()
                                         : printInstructionReference());
    return 0;
  };
}

} // namespace tpusim

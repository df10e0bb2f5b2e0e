#include "compiler/driver/Autotune.h"

#include "compiler/driver/Report.h"
#include "sim/program/ProgramFile.h"
#include "sim/support/Errors.h"
#include "sim/support/Process.h"

#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

namespace tpusim {
namespace {

/// Each round tries other blocks for all kernels at once.
constexpr unsigned rounds = 24;

struct Trial {
  tpuc::Options options;
  int64_t cycles = 0;
  struct Kernel {
    int64_t cycles;
    std::string pin;
  };
  std::map<std::string, Kernel> kernels;
};

Trial runTrial(std::string_view source, std::string_view origin,
               const tpuc::Options &options) {
  TemporaryFolder folder;
  std::string program = folder / "trial.tpux", json = folder / "counters.json";
  tpuc::Choices choices;
  tpuc::Options quiet = options;
  quiet.printAfter.clear();
  saveExecutable(compile(source, origin, quiet, &choices), program);
  ProcessResult run =
      runProcess({programFolder() / "tpusim", "run", program, "--json", json});
  if (run.status != 0)
    throw badInput("{}: --autotune cannot time the model: {}", origin,
                   run.errorOutput);

  auto counters = nlohmann::json::parse(readFile(json).text());
  std::map<std::string, int64_t> cyclesOf;
  for (const nlohmann::json &kernel : counters.at("kernels"))
    cyclesOf[kernel.at("name")] = kernel.at("cycles");
  Trial trial = {options, counters.at("cycles")};
  for (const tpuc::KernelChoice &choice : choices.kernels)
    if (!choice.dims.empty() && cyclesOf.contains(choice.name))
      trial.kernels[choice.name] = {cyclesOf[choice.name], pinOf(choice)};
  spdlog::debug("autotune: {} cycles", trial.cycles);
  return trial;
}

} // namespace

tpuc::Options autotune(std::string_view source, std::string_view origin,
                       const tpuc::Options &options) {
  Trial best = runTrial(source, origin, options);
  std::map<std::string, Trial::Kernel> fastest = best.kernels;
  tpuc::Options varied = options;
  for (varied.blockRank = 1; varied.blockRank < rounds; ++varied.blockRank) {
    Trial trial = runTrial(source, origin, varied);
    for (const auto &[name, kernel] : trial.kernels)
      if (auto [known, isNew] = fastest.emplace(name, kernel);
          kernel.cycles < known->second.cycles)
        known->second = kernel;
    if (trial.cycles < best.cycles)
      best = trial;
  }

  // Kernels share VMEM and prefetch for each other, so the sum is timed too.
  tpuc::Options combined = options;
  for (const auto &[name, kernel] : fastest)
    combined.pinnedBlocks.push_back(kernel.pin);
  return runTrial(source, origin, combined).cycles < best.cycles ? combined
                                                                 : best.options;
}

} // namespace tpusim

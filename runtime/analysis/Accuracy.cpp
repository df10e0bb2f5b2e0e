#include "runtime/analysis/Accuracy.h"

#include "sim/target/TargetFile.h"
#include "sim/target/TargetSettings.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace tpusim {
namespace {

/// The held-out figures of a group in one of the recorded tables, or null.
const nlohmann::json *findFigures(const char *table, std::string_view group) {
  static const nlohmann::json recorded = nlohmann::json::parse(
#include "runtime/analysis/RecordedErrors.inc"
  );
  auto figures = recorded.at(table).find(group);
  return figures != recorded.at(table).end() && figures->contains("mean")
             ? &*figures
             : nullptr;
}

/// The first setting that makes the target another chip than its preset, or "".
/// Custom kernels have their own blocks, whatever the budget of VMEM.
std::string_view findChangedSetting(const Target &target, bool isCustom) {
  static const auto presets = [] {
    std::map<std::string_view, Target> all;
    for (std::string_view name : presetNames())
      all.emplace(name, loadTarget(name));
    return all;
  }();
  for (const Setting &setting : settings())
    if (std::string_view key = setting.key;
        setting.get(target) != setting.get(presets.at(target.name)) &&
        !key.starts_with("energy.") && !key.starts_with("area.") &&
        key != "hbm.gib" && (key != "vmem.kernel_budget_mib" || !isCustom))
      return key;
  return "";
}

std::string questionOf(const Compilation &compilation) {
  if (!compilation.policy)
    return "the programs have different schedules, so the time answers no one "
           "question";
  std::string changes = compilation.departures.empty()
                            ? ""
                            : ", but with " + compilation.departures;
  switch (*compilation.policy) {
  case Policy::Best:
    return "what tuned code could get from this chip" +
           (changes.empty() ? ", which XLA often does not reach" : changes);
  case Policy::Xla:
    return "what XLA would get from a real chip" + changes;
  case Policy::Dump:
    return "what this program takes with the decisions in XLA's dump" + changes;
  default:
    return "what this very code takes; it does not say how it was compiled";
  }
}

/// Why the errors of generated kernels do not apply, or "".
std::string_view findMismatch(const Compilation &compilation) {
  if (compilation.policy == Policy::Dump)
    return "for dumps from a real chip";
  if (compilation.policy != Policy::Xla)
    return "for this schedule; only the schedule xla is validated against real "
           "chips";
  return compilation.departures.empty() ? ""
                                        : "for the schedule with these flags";
}

/// It names the kind of work for which the evidence is thinnest.
std::string statementOf(const Accuracy &accuracy, const Target &target) {
  std::string error =
      fmt::format("The mean error on a real {} is {:.0f}%", target.name,
                  100 * accuracy.error.value_or(0));
  if (accuracy.measuredShare < 0.995)
    return fmt::format(
        "{} for {:.0f}% of this time; none was measured for the rest.", error,
        100 * accuracy.measuredShare);
  const Accuracy::OfKind &thinnest = *std::ranges::max_element(
      accuracy.kinds, {}, [](const Accuracy::OfKind &kind) {
        return kind.share * kind.share / real(kind.timings);
      });
  return fmt::format("{} for this mix of kernels ({}: {} timing{}).", error,
                     thinnest.kind, thinnest.timings,
                     thinnest.timings == 1 ? "" : "s");
}

} // namespace

void describeAccuracy(Counters &counters, const Compilation &compilation,
                      const Target &target) {
  counters.schedule =
      !compilation.policy
          ? "mixed"
          : nameOf(compilation.policy == Policy::Dump ? Policy::Xla
                                                      : *compilation.policy);
  Accuracy &accuracy = counters.accuracy = {questionOf(compilation)};
  auto noneMeasured = [&](std::string_view why) {
    accuracy.statement = fmt::format("No error was measured {}.", why);
  };
  if (!findFigures("chips", target.name))
    return noneMeasured(
        "for this target, which was never compared with a real chip");
  if (std::string_view key = findChangedSetting(
          target,
          std::ranges::all_of(counters.kernels, &KernelCounters::isCustom));
      !key.empty())
    return noneMeasured(
        fmt::format("for this target, whose {} is not the preset's", key));

  // The time of a custom kernel does not depend on the schedule.
  std::string_view mismatch = findMismatch(compilation);
  std::map<std::string_view, int64_t> cyclesOfKinds;
  for (const KernelCounters &kernel : counters.kernels)
    if (kernel.isCustom || mismatch.empty())
      cyclesOfKinds[kernel.isCustom ? nameOf(WorkKind::Custom) : kernel.kind] +=
          kernel.cycles;
  double weighted = 0;
  int64_t measuredCycles = 0;
  for (auto [kind, cycles] : cyclesOfKinds) {
    const nlohmann::json *figures =
        findFigures("work", fmt::format("{} | {}", target.name, kind));
    if (!figures || cycles == 0)
      continue;
    Accuracy::OfKind own = {std::string(kind),
                            real(cycles) / real(counters.cycles),
                            figures->at("mean").get<double>() / 100,
                            figures->at("held out").get<int64_t>()};
    weighted += real(cycles) * own.error;
    measuredCycles += cycles;
    accuracy.kinds.push_back(std::move(own));
  }
  if (measuredCycles == 0)
    return noneMeasured(
        mismatch.empty()
            ? fmt::format("on a real {} for these kinds of kernels",
                          target.name)
            : mismatch);
  accuracy.error = weighted / real(measuredCycles);
  accuracy.measuredShare = real(measuredCycles) / real(counters.cycles);
  accuracy.statement = statementOf(accuracy, target);
}

std::string validationOf(std::string_view preset) {
  const nlohmann::json *figures = findFigures("chips", preset);
  if (!figures)
    return "data sheet only";
  return fmt::format("validated against silicon: {:.1f}% on {} timings",
                     figures->at("mean").get<double>(),
                     figures->at("held out").get<int>());
}

} // namespace tpusim

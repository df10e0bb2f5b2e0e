#include "runtime/regress/Explanation.h"

#include "sim/support/Text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace tpusim {
namespace {

constexpr size_t listedKernels = 5;

/// Cycles of the later run's clock, which the earlier run's are scaled to.
struct Movement {
  int64_t total = 0;
  std::vector<std::pair<std::string, int64_t>>
      causes; ///< The one to blame first.

  Movement(const CyclesByCause &before, CyclesByCause after, double scale) {
    for (const auto &[cause, cycles] : before)
      after[cause] -= std::llround(scale * static_cast<double>(cycles));
    for (const auto &[cause, cycles] : after) {
      total += cycles;
      if (cycles != 0 && !cause.empty())
        causes.emplace_back(cause, cycles);
    }
    std::ranges::stable_sort(causes, std::greater(), [&](const auto &cause) {
      return total < 0 ? -cause.second : cause.second;
    });
  }
};

std::string withSign(int64_t cycles) {
  return (cycles < 0 ? "" : "+") + groupDigits(cycles);
}

double clockRatio(const Record &before, const Record &after) {
  auto clockOf = [](const Record &record) {
    return static_cast<double>(record.cycles) / record.timeUs;
  };
  double ratio = clockOf(after) / clockOf(before);
  return std::isfinite(ratio) && std::abs(ratio - 1) > 1e-9 ? ratio : 1;
}

std::string explainCauses(const Movement &moved) {
  std::vector<std::string> parts;
  for (const auto &[cause, cycles] : moved.causes)
    parts.push_back(fmt::format("{} {}",
                                cause == "dma" ? "dma (waiting on DMA)" : cause,
                                withSign(cycles)));
  if (parts.empty())
    return "cause: none moved";
  return fmt::format("cause: {} cycles", fmt::join(parts, ", "));
}

std::string explainTarget(const Record &before, const Record &after) {
  std::vector<std::string> changes;
  for (const auto &[key, value] : after.settings)
    if (auto old = before.settings.find(key);
        old != before.settings.end() && old->second != value)
      changes.push_back(fmt::format("{} {} -> {}", key, old->second, value));
  if (before.target != after.target)
    changes.insert(changes.begin(), before.target + " -> " + after.target);
  return changes.empty()
             ? ""
             : fmt::format("the target changed: {}", fmt::join(changes, ", "));
}

} // namespace

double slowdown(const Record &before, const Record &after) {
  return static_cast<double>(after.cycles) /
             (clockRatio(before, after) *
              static_cast<double>(std::max<int64_t>(before.cycles, 1))) -
         1;
}

std::string describeChange(const Record &before, const Record &after) {
  std::string text = fmt::format("{} -> {} cycles", groupDigits(before.cycles),
                                 groupDigits(after.cycles));
  if (clockRatio(before, after) != 1)
    text += fmt::format(", {:.3f} -> {:.3f} us", before.timeUs, after.timeUs);
  return text + fmt::format(" ({:+.2f}%)", 100 * slowdown(before, after));
}

std::vector<std::string> explain(const Record &before, const Record &after) {
  double scale = clockRatio(before, after);
  std::set<std::string> names;
  for (const Record *record : {&before, &after})
    for (const auto &[name, kernel] : record->kernels)
      names.insert(name);

  std::vector<std::pair<int64_t, std::string>> kernels;
  size_t recoded = 0;
  for (const std::string &name : names) {
    auto kernelIn = [&](const Record &record) {
      return record.kernels.contains(name) ? record.kernels.at(name)
                                           : Record::Kernel();
    };
    Record::Kernel old = kernelIn(before), current = kernelIn(after);
    std::string_view note = old.code == current.code ? "" : "; new code";
    if (!before.kernels.contains(name) || !after.kernels.contains(name))
      note = after.kernels.contains(name) ? "; added" : "; removed";
    recoded += note.empty() ? 0 : 1;
    Movement moved(old.breakdown, current.breakdown, scale);
    if (moved.total != 0)
      kernels.emplace_back(
          std::abs(moved.total),
          fmt::format(
              "kernel {}: {} cycles{}{}", name, withSign(moved.total),
              moved.causes.empty() ? "" : ", mostly " + moved.causes[0].first,
              note));
  }
  std::ranges::stable_sort(kernels, std::greater(),
                           [](const auto &k) { return k.first; });

  std::vector<std::string> lines = {
      explainCauses(Movement(before.breakdown, after.breakdown, scale))};
  for (size_t i = 0; i < std::min(kernels.size(), listedKernels); ++i)
    lines.push_back(kernels[i].second);
  if (kernels.size() > listedKernels)
    lines.push_back(
        fmt::format("and {} more kernels", kernels.size() - listedKernels));

  std::string target = explainTarget(before, after);
  lines.push_back(target.empty() ? "the target is the same" : target);
  if (before.schedule != after.schedule && !before.schedule.empty() &&
      !after.schedule.empty())
    lines.push_back(fmt::format("the schedule changed: {} -> {}",
                                before.schedule, after.schedule));
  lines.push_back(recoded == 0
                      ? "the code is the same"
                      : fmt::format("the code changed, in {} of {} kernels",
                                    recoded, names.size()));
  if (before.lackedSettings != after.lackedSettings &&
      before.cycles != after.cycles)
    lines.emplace_back("the simulator changed: one of the two runs was stored "
                       "by a release that modelled fewer settings");
  else if (target.empty() && recoded == 0 && before.cycles != after.cycles)
    lines.emplace_back(
        "so the simulator changed, or an input that steers the program");
  return lines;
}

} // namespace tpusim

#include "runtime/advice/Findings.h"

#include <cmath>

namespace tpusim {

static constexpr double leastTimeShare = 0.01, leastMemoryShare = 0.05;
static constexpr size_t mostAdvice = 20;

void Findings::add(const Remedy &remedy, const ExaminedKernel &kernel,
                   Gain gain, const std::function<std::string()> &describe) {
  const KernelLabel &label = kernel.row.label;
  Entry &entry = remedy.scope == Remedy::Scope::Line
                     ? entries[{remedy.kind, remedy.change, label.source,
                                label.librarySource}]
                     : entries[{remedy.kind, remedy.change, "", ""}];
  entry.isLaborious = remedy.isLaborious;
  entry.cycles += std::max(gain.cycles, 0.0);
  entry.hbmBytes[kernel.row.program] += real(gain.hbmBytes);
  Advice &advice = entry.advice;
  ++advice.kernels;
  if (gain <= entry.mostOfOne)
    return;
  entry.mostOfOne = gain;
  advice = {.kind = std::string(remedy.kind),
            .source = label.source,
            .librarySource = label.librarySource,
            .module = label.module,
            .kernel = label.name,
            .finding = describe(),
            .change = std::string(remedy.change),
            .kernels = advice.kernels};
}

std::vector<Advice> Findings::ranked(const Counters &run) && {
  std::vector<Entry *> worthwhile;
  for (auto &[key, entry] : entries) {
    Advice &advice = entry.advice;
    advice.cycles = std::llround(
        std::min(entry.cycles, real(run.cycles - run.breakdown.launch)));
    for (auto [program, bytes] : entry.hbmBytes)
      advice.hbmBytes = std::max<int64_t>(
          advice.hbmBytes,
          std::llround(std::min(bytes, real(run.hbm.peakBytes))));
    if (real(advice.cycles) >=
            std::max(leastTimeShare * real(run.cycles), 1.0) ||
        real(advice.hbmBytes) > leastMemoryShare * real(run.hbm.peakBytes))
      worthwhile.push_back(&entry);
  }
  std::ranges::stable_sort(worthwhile, std::greater(), [](const Entry *entry) {
    return std::pair(entry->advice.cycles / (entry->isLaborious ? 2 : 1),
                     entry->advice.hbmBytes);
  });
  std::vector<Advice> list(std::min(worthwhile.size(), mostAdvice));
  for (size_t i = 0; i < list.size(); ++i)
    list[i] = std::move(worthwhile[i]->advice);
  return list;
}

} // namespace tpusim

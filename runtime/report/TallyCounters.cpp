/// Derives the public counters from what a `Tally` has added up.

#include "runtime/advice/Advisor.h"
#include "runtime/analysis/DeriveActivity.h"
#include "runtime/analysis/ModuleTree.h"
#include "runtime/analysis/PeakMemory.h"
#include "runtime/analysis/PrefetchWaits.h"
#include "runtime/report/Estimates.h"
#include "runtime/report/Tally.h"
#include "sim/target/TargetSettings.h"

#include <cmath>

namespace tpusim {
namespace {

Tier tierByUse(const KernelStatistics &kernel) {
  if (kernel.breakdown[Cause::Mxu] > 0)
    return Tier::Matrix;
  if (kernel.breakdown[Cause::Vector] > 0)
    return Tier::Vector;
  if (kernel.iciBytes > 0)
    return Tier::Collective;
  return kernel.breakdown[Cause::Dma] > kernel.breakdown[Cause::Scalar]
             ? Tier::Dma
             : Tier::Scalar;
}

/// A label that leaves its tier or its kind open gets them from the counters.
KernelLabel specified(KernelLabel label, const KernelStatistics &counted) {
  if (label.tier == Tier::Unspecified)
    label.tier = tierByUse(counted);
  label.kind = kindOf(label);
  return label;
}

void copyLabel(KernelCounters &kernel, const KernelRow &row) {
  const KernelLabel &label = row.label;
  kernel.name = label.name;
  kernel.source = label.source;
  kernel.librarySource = label.librarySource;
  kernel.module = label.module;
  kernel.tier = nameOf(label.tier);
  kernel.kind = nameOf(label.kind);
  kernel.phase = nameOf(label.phase);
  kernel.isCustom = label.isCustom;
  kernel.reason = label.reason;
  kernel.blocks = label.blocks;
  kernel.code = row.code;
  kernel.calls = row.counted.calls;
  kernel.ownCycles = row.ownCycles;
  kernel.lines = row.lines;
  kernel.hbm.peakBytes = row.hbmPeakBytes;
}

} // namespace

/// A collective uses one axis after another, or several at once. The busiest
/// link stands for both cases.
double Tally::linkCyclesPerWait(const KernelStatistics &total) const {
  int64_t bytes = 0;
  for (const PodStatistics::Chip &chip : totals.simulated)
    bytes = std::max(bytes, std::ranges::max(chip.linkBytes));
  return real(bytes) / target.sustainedIciBytesPerCycle() /
         real(std::max<Cycle>(total.breakdown[Cause::Ici], 1));
}

void Tally::countCoresAndLinks(Counters &counters) const {
  std::vector<Unit> units = unitsOf(target);
  double cycles = real(std::max<int64_t>(counters.cycles, 1));
  double neededShare =
      real(counters.hbm.neededBytes) /
      real(std::max<int64_t>(counters.hbm.readBytes + counters.hbm.writeBytes,
                             1));
  std::vector<std::vector<Activity>> coresOfChips;
  for (const PodStatistics::Chip &chip : totals.simulated) {
    std::vector<Activity> &cores = coresOfChips.emplace_back();
    for (const CoreStatistics &statistics : chip.cores) {
      const KernelStatistics &counted = statistics.front();
      Activity &core = cores.emplace_back();
      derive(core, counted,
             std::llround(neededShare *
                          real(counted.hbmReadBytes + counted.hbmWriteBytes)),
             target, units, 1);
      core.hbm.peakBytes = hbmPeakBytes;
      // The cores share HBM and wait for each other, so they have one bound.
      core.roofline.bound = counters.roofline.bound;
      core.roofline.limits = counters.roofline.limits;
    }
  }
  for (int64_t chip = 0; chip < counters.chips; ++chip) {
    size_t standIn = totals.standIns[chip];
    if (counters.chips > 1 || coresOfChips[standIn].size() > 1)
      std::ranges::copy(coresOfChips[standIn],
                        std::back_inserter(counters.cores));
    for (int link = 0; link < linkCount; ++link)
      if (int64_t bytes = totals.simulated[standIn].linkBytes[link];
          hasLink(pod, chip, link))
        counters.links.push_back(
            {chip, nameOfLink(pod, chip, link), bytes,
             real(bytes) / target.iciBytesPerCycle() / cycles});
  }
}

Counters Tally::counters() const {
  std::vector<Unit> units = unitsOf(target);
  Counters counters;
  counters.topology = pod.str();
  counters.chips = pod.chips();
  counters.simulatedChips = std::ssize(totals.simulated);
  KernelStatistics total;
  total.units.resize(units.size());
  std::vector<KernelRow> ran;
  for (const KernelRow &row : rows) {
    accumulate(total, row.counted);
    if (row.counted.calls == 0)
      continue;
    KernelLabel &label = ran.emplace_back(row).label;
    label = specified(std::move(label), row.counted);
    label.name = nameOfRow(row);
  }
  reassignPrefetchWaits(ran, tensors, target);

  auto demandsOf =
      [&, perWait = linkCyclesPerWait(total)](const KernelStatistics &counted) {
        return Demands::of(counted, target, units, counters.chips, perWait);
      };
  std::vector<ExaminedKernel> examined;
  TimeBy savings{};
  counters.kernels.resize(ran.size());
  for (const KernelRow &row : ran) {
    KernelCounters &kernel = counters.kernels[examined.size()];
    Demands demands = demandsOf(row.counted);
    derive(kernel, row.counted, row.neededHbmBytes, target, units,
           counters.chips);
    chooseBound(kernel.roofline, demands.savings(), demands);
    copyLabel(kernel, row);
    savings.add(demands.savings());
    counters.work[kernel.kind] += kernel.ownCycles;
    counters.phases[kernel.phase] += kernel.ownCycles;
    examined.push_back({row, kernel, demands});
  }
  derive(counters, total, neededHbmBytes, target, units, counters.chips);
  // Prefetches and collectives use HBM while other kernels wait for them.
  Demands whole = demandsOf(total);
  if (whole.isSaturated(Resource::Hbm))
    savings[Resource::Hbm] =
        std::max(savings[Resource::Hbm], whole.savings()[Resource::Hbm]);
  chooseBound(counters.roofline, savings, whole);
  counters.hbm.peakBytes = hbmPeakBytes;
  countCoresAndLinks(counters);

  counters.target = target.name;
  counters.computedValues = computedValues;
  counters.assumptions.assign(assumptions.begin(), assumptions.end());
  counters.loadCycles = loadCycles;
  counters.timeUs = real(counters.cycles) / target.clockMhz;
  counters.estimates = estimate(target, totals, counters.timeUs);
  for (const Setting &setting : settings())
    counters.settings[std::string(setting.key)] = setting.get(target);
  describeAccuracy(counters, compilation, target);
  counters.memory = findPeakMemory(ran, tensors, fullestProgram);
  counters.modules = buildModuleTree(ran, counters.memory.tensors);
  counters.advice = advise(examined, tensors, counters, target);
  for (Resource resource : triedResources)
    if (fasterCycles && !empty())
      counters.whatIf.emplace_back(
          nameOf(resource),
          real(counters.cycles) / std::max((*fasterCycles)[resource], 1.0));
  return counters;
}

} // namespace tpusim

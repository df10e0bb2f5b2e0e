#include "runtime/report/Tally.h"

#include "runtime/report/Estimates.h"
#include "runtime/report/KernelCode.h"
#include "sim/cost/MatrixUnitSpec.h"
#include "sim/target/TargetSettings.h"

#include <cmath>
#include <numeric>

namespace tpusim {
namespace {

double real(int64_t count) { return static_cast<double>(count); }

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

void addWork(KernelStatistics &total, const KernelStatistics &part,
             int64_t times = 1) {
  using S = KernelStatistics;
  for (int64_t S::*count :
       {&S::instructions, &S::usefulMacs, &S::usefulInt8Macs, &S::paddedMacs,
        &S::hbmReadBytes, &S::hbmWriteBytes, &S::vmemReadBytes,
        &S::vmemWriteBytes, &S::iciBytes})
    total.*count += times * part.*count;
  total.vmemPeakBytes = std::max(total.vmemPeakBytes, part.vmemPeakBytes);
}

/// The work of all cores, in the cycles of the last to finish.
CoreStatistics combine(const PodStatistics &pod) {
  std::vector<std::pair<const CoreStatistics *, int64_t>> cores;
  for (size_t chip = 0; chip < pod.simulated.size(); ++chip)
    for (const CoreStatistics &core : pod.simulated[chip].cores)
      cores.emplace_back(&core, std::ranges::count(pod.standIns, chip));
  auto last = std::ranges::max_element(cores, {}, [](const auto &core) {
    CyclesBy<Cause> cycles = sumOf(*core.first).breakdown;
    return std::reduce(cycles.begin(), cycles.end());
  });
  CoreStatistics combined = *last->first;
  --last->second;
  for (auto [core, copies] : cores) {
    for (size_t label = 0; label < core->size(); ++label) {
      addWork(combined[label], (*core)[label], copies);
      combined[label].calls =
          std::max(combined[label].calls, (*core)[label].calls);
    }
  }
  return combined;
}

UnitCounters countUnit(const Unit &unit, const CyclesBy<UnitState> &cycles) {
  UnitCounters counters = {unit.name, cycles[UnitState::Busy]};
  for (size_t state = 0; state < cycles.size(); ++state)
    if (auto key = static_cast<UnitState>(state);
        key != UnitState::Busy && cycles[key] > 0)
      counters.stalls[std::string(nameOf(key))] = cycles[key];
  return counters;
}

void derive(Activity &activity, const KernelStatistics &counted,
            const Target &target, const std::vector<Unit> &units,
            int64_t chips) {
  const CyclesBy<Cause> &by = counted.breakdown;
  activity.cycles = std::reduce(by.begin(), by.end());
  activity.instructions = counted.instructions;
  activity.breakdown = {by[Cause::Mxu], by[Cause::Vector], by[Cause::Scalar],
                        by[Cause::Dma], by[Cause::Ici],    by[Cause::Launch]};
  activity.iciBytes = counted.iciBytes;
  activity.vmem = {counted.vmemReadBytes, counted.vmemWriteBytes,
                   counted.vmemPeakBytes};

  double mxuOccupied = 0, vectorBusy = 0;
  for (size_t i = 0; i < units.size(); ++i) {
    const CyclesBy<UnitState> &cycles = counted.units[i];
    activity.units.push_back(countUnit(units[i], cycles));
    double occupied =
        real(cycles[UnitState::Busy] + cycles[UnitState::Weights] +
             cycles[UnitState::Vmem]);
    if (units[i].kind == UnitKind::Mxu)
      mxuOccupied = std::max(mxuOccupied, occupied);
    if (units[i].kind == UnitKind::Vector)
      vectorBusy = occupied;
  }

  double cycles = real(std::max<int64_t>(activity.cycles, 1));
  double bytes = real(counted.hbmReadBytes + counted.hbmWriteBytes);
  double hbmFloor = bytes / target.hbmBytesPerCycle() / real(chips);
  MatrixUnitSpec mxu(target);
  double mxuFloor =
      (real(counted.usefulMacs - counted.usefulInt8Macs) +
       real(counted.usefulInt8Macs) /
           real(std::max<int64_t>(mxu.speedupOf(ElementType::I8), 1))) /
      real(mxu.peakMacsPerCycle() * chips);
  activity.mxu = {counted.usefulMacs, counted.paddedMacs, mxuFloor / cycles};
  activity.hbm = {counted.hbmReadBytes, counted.hbmWriteBytes,
                  hbmFloor / cycles};

  using Limit = std::pair<double, const char *>;
  Limit bound =
      std::ranges::max({Limit{cycles / 2, "latency"}, Limit{mxuOccupied, "mxu"},
                        Limit{vectorBusy, "vector"}, Limit{hbmFloor, "hbm"},
                        Limit{real(by[Cause::Ici]), "ici"}},
                       {}, &Limit::first);
  double floor = std::ceil(std::max({mxuFloor, hbmFloor, vectorBusy, 1.0}));
  activity.roofline = {bytes > 0 ? 2 * real(counted.usefulMacs) / bytes : 0,
                       bound.second, static_cast<int64_t>(floor),
                       real(activity.cycles) / floor};
}

} // namespace

KernelStatistics sumOf(const CoreStatistics &kernels) {
  auto add = [](auto &sums, const auto &terms) {
    std::ranges::transform(sums, terms, sums.begin(), std::plus());
  };
  KernelStatistics total;
  for (const KernelStatistics &kernel : kernels) {
    total.calls += kernel.calls;
    addWork(total, kernel);
    add(total.breakdown, kernel.breakdown);
    total.units.resize(kernel.units.size());
    for (size_t unit = 0; unit < kernel.units.size(); ++unit)
      add(total.units[unit], kernel.units[unit]);
  }
  return total;
}

Counters tally(const Executable &executable, const Target &target,
               const PodStatistics &pod, int64_t hbmBytes) {
  int64_t scratchBytes = 0;
  for (const Buffer &buffer : executable.buffers)
    scratchBytes +=
        buffer.role == Buffer::Role::Scratch ? buffer.type.byteSize() : 0;
  std::vector<Unit> units = unitsOf(target);
  KernelCode code(executable);
  std::vector<std::string> hashes;
  std::ranges::transform(code.listings, std::back_inserter(hashes), hashOf);

  Counters counters;
  const Topology &topology = executable.topology;
  counters.topology = topology.str();
  counters.chips = topology.chips();
  counters.simulatedChips = std::ssize(pod.simulated);
  CoreStatistics statistics = combine(pod);
  for (size_t i = 0; i < statistics.size(); ++i) {
    const KernelStatistics &counted = statistics[i];
    if (counted.calls == 0)
      continue;

    const KernelLabel &label = executable.labelOf(i);
    KernelCounters &kernel = counters.kernels.emplace_back();
    derive(kernel, counted, target, units, counters.chips);
    kernel.name = label.name;
    kernel.source = label.source;
    kernel.module = label.module;
    kernel.tier = nameOf(label.tier == Tier::Unspecified ? tierByUse(counted)
                                                         : label.tier);
    kernel.reason = label.reason;
    kernel.blocks = label.blocks;
    kernel.code = hashes[code.listingOfLabel[i]];
    kernel.calls = counted.calls;
    kernel.hbm.peakBytes = hbmBytes;
    if (label.scratchBytes >= 0)
      kernel.hbm.peakBytes -=
          std::max<int64_t>(scratchBytes - label.scratchBytes, 0);
  }

  derive(counters, sumOf(statistics), target, units, counters.chips);
  std::vector<std::vector<Activity>> coresOfChips;
  for (const PodStatistics::Chip &chip : pod.simulated) {
    std::vector<Activity> &cores = coresOfChips.emplace_back();
    for (const CoreStatistics &core : chip.cores)
      derive(cores.emplace_back(), sumOf(core), target, units, 1);
  }
  for (int64_t chip = 0; chip < counters.chips; ++chip) {
    size_t standIn = pod.standIns[chip];
    if (counters.chips * executable.cores > 1)
      std::ranges::copy(coresOfChips[standIn],
                        std::back_inserter(counters.cores));
    for (int link = 0; link < linkCount; ++link)
      if (int64_t bytes = pod.simulated[standIn].linkBytes[link];
          hasLink(topology, chip, link))
        counters.links.push_back(
            {chip, nameOfLink(topology, chip, link), bytes,
             real(bytes) / target.iciBytesPerCycle() / real(counters.cycles)});
  }
  counters.hbm.peakBytes = hbmBytes;
  for (Activity &core : counters.cores)
    core.hbm.peakBytes = hbmBytes;
  counters.target = target.name;
  counters.timeUs = real(counters.cycles) / target.clockMhz;
  counters.estimates = estimate(target, pod, counters.timeUs);
  for (const Setting &setting : settings())
    counters.settings[std::string(setting.key)] = setting.get(target);
  return counters;
}

} // namespace tpusim

#include "runtime/report/Tally.h"

#include "runtime/report/Estimates.h"
#include "sim/cost/MatrixUnitSpec.h"
#include "sim/target/TargetSettings.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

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

void accumulate(KernelStatistics &total, const KernelStatistics &part) {
  auto add = [](auto &sums, const auto &terms) {
    std::ranges::transform(sums, terms, sums.begin(), std::plus());
  };
  total.calls += part.calls;
  addWork(total, part);
  add(total.breakdown, part.breakdown);
  total.units.resize(std::max(total.units.size(), part.units.size()));
  for (size_t unit = 0; unit < part.units.size(); ++unit)
    add(total.units[unit], part.units[unit]);
}

Cycle cyclesOfCore(const CoreStatistics &core) {
  CyclesBy<Cause> cycles = sumOf(core).breakdown;
  return std::reduce(cycles.begin(), cycles.end());
}

/// Adds a launch to each core's total. Two chips go on sharing one entry only
/// if they shared one both in the totals and in the launch.
PodStatistics addToCores(const PodStatistics &totals,
                         const PodStatistics &launch) {
  PodStatistics sum;
  std::map<std::pair<size_t, size_t>, size_t> entries;
  for (size_t chip = 0; chip < totals.standIns.size(); ++chip) {
    std::pair standIns(totals.standIns[chip], launch.standIns[chip]);
    auto [entry, isNew] = entries.emplace(standIns, sum.simulated.size());
    sum.standIns.push_back(entry->second);
    if (!isNew)
      continue;
    auto &[cores, linkBytes] =
        sum.simulated.emplace_back(totals.simulated[standIns.first]);
    const PodStatistics::Chip &added = launch.simulated[standIns.second];
    std::ranges::transform(linkBytes, added.linkBytes, linkBytes.begin(),
                           std::plus());
    cores.resize(std::max(cores.size(), added.cores.size()), CoreStatistics(1));
    for (size_t core = 0; core < added.cores.size(); ++core)
      accumulate(cores[core].front(), sumOf(added.cores[core]));
  }
  return sum;
}

/// The work of all cores, in the cycles of the last to finish.
CoreStatistics combine(const PodStatistics &pod) {
  std::vector<std::pair<const CoreStatistics *, int64_t>> cores;
  for (size_t chip = 0; chip < pod.simulated.size(); ++chip)
    for (const CoreStatistics &core : pod.simulated[chip].cores)
      cores.emplace_back(&core, std::ranges::count(pod.standIns, chip));
  auto last = std::ranges::max_element(
      cores, {}, [](const auto &core) { return cyclesOfCore(*core.first); });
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
  double mxuFloor = 0;
  for (int type = 0; type < elementTypeCount; ++type)
    mxuFloor +=
        real(counted.usefulMacsByType[type]) /
        real(std::max<int64_t>(mxu.speedupOf(elementTypes[type].type), 1));
  mxuFloor /= real(mxu.peakMacsPerCycle() * chips);
  activity.mxu = {counted.usefulMacs, counted.paddedMacs, mxuFloor / cycles};
  activity.hbm = {counted.hbmReadBytes, counted.hbmWriteBytes,
                  hbmFloor / cycles};

  activity.cmem = {counted.cmemReadBytes, counted.cmemWriteBytes};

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
  KernelStatistics total;
  for (const KernelStatistics &kernel : kernels)
    accumulate(total, kernel);
  return total;
}

Cycle cyclesOf(const PodStatistics &pod) { return cyclesOfCore(combine(pod)); }

Tally::Tally(Target target, const Topology &topology, size_t mostRows)
    : target(std::move(target)), pod(topology), mostRows(mostRows) {
  totals.simulated.resize(1);
  totals.standIns.resize(topology.chips());
}

bool Tally::canAdd(const Topology &other) const {
  return other == pod || other.chips() == 1 || pod.chips() == 1;
}

size_t
Tally::firstRowOf(const std::shared_ptr<const Executable> &program) const {
  auto found = firstRows.find(program);
  return found == firstRows.end() ? rows.size() : found->second;
}

void Tally::addRows(const LaunchRecord &launch) {
  if (rows.size() >= mostRows) {
    if (rows.back().program != 0)
      rows.push_back({{"(kernels of later programs)"}});
    return;
  }
  firstRows[launch.program] = rows.size();
  for (size_t i = 0; i < launch.kernelHashes.size(); ++i)
    rows.push_back(
        {launch.program->labelOf(i), launch.kernelHashes[i], firstRows.size()});
}

void Tally::add(const LaunchRecord &launch) {
  const Executable &program = *launch.program;
  assert(canAdd(program.topology));
  if (program.topology.chips() > pod.chips()) {
    pod = program.topology;
    totals.standIns.resize(pod.chips());
    for (Row &row : rows)
      addWork(row.counted, row.counted, pod.chips() - 1);
  }
  PodStatistics statistics = launch.statistics;
  statistics.standIns.resize(pod.chips());
  totals = addToCores(totals, statistics);
  hbmPeakBytes = std::max(hbmPeakBytes, launch.hbmBytes);
  loadCycles += launch.loadCycles;
  computedValues &= launch.computedValues;
  assumptions.insert(launch.assumptions.begin(), launch.assumptions.end());

  int64_t scratchBytes = 0;
  for (const Buffer &buffer : program.buffers)
    scratchBytes +=
        buffer.role == Buffer::Role::Scratch ? buffer.type.byteSize() : 0;
  if (!firstRows.contains(launch.program))
    addRows(launch);
  size_t firstRow = firstRowOf(launch.program);
  CoreStatistics kernels = combine(statistics);
  for (size_t i = 0; i < kernels.size(); ++i) {
    // A program without rows of its own lands on the last one, which is shared.
    Row &row = rows[std::min(firstRow + i, rows.size() - 1)];
    accumulate(row.counted, kernels[i]);
    int64_t liveBytes = program.labelOf(i).scratchBytes;
    int64_t deadBytes =
        liveBytes < 0 ? 0 : std::max<int64_t>(scratchBytes - liveBytes, 0);
    row.hbmPeakBytes = std::max(row.hbmPeakBytes, launch.hbmBytes - deadBytes);
  }
}

std::string Tally::nameOfRow(const Row &row) const {
  if (firstRows.size() == 1 || row.program == 0)
    return row.label.name;
  return fmt::format("{}:{}", row.program, row.label.name);
}

std::vector<KernelLabel> Tally::labels() const {
  std::vector<KernelLabel> named;
  for (const Row &row : rows)
    named.emplace_back(row.label).name = nameOfRow(row);
  return named;
}

Counters Tally::counters() const {
  std::vector<Unit> units = unitsOf(target);
  Counters counters;
  counters.topology = pod.str();
  counters.chips = pod.chips();
  counters.simulatedChips = std::ssize(totals.simulated);
  KernelStatistics total;
  total.units.resize(units.size());
  for (const Row &row : rows) {
    accumulate(total, row.counted);
    if (row.counted.calls == 0)
      continue;
    const KernelLabel &label = row.label;
    KernelCounters &kernel = counters.kernels.emplace_back();
    derive(kernel, row.counted, target, units, counters.chips);
    kernel.name = nameOfRow(row);
    kernel.source = label.source;
    kernel.module = label.module;
    kernel.tier = nameOf(
        label.tier == Tier::Unspecified ? tierByUse(row.counted) : label.tier);
    kernel.reason = label.reason;
    kernel.blocks = label.blocks;
    kernel.code = row.code;
    kernel.calls = row.counted.calls;
    kernel.hbm.peakBytes = row.hbmPeakBytes;
  }

  derive(counters, total, target, units, counters.chips);
  std::vector<std::vector<Activity>> coresOfChips;
  for (const PodStatistics::Chip &chip : totals.simulated) {
    std::vector<Activity> &cores = coresOfChips.emplace_back();
    for (const CoreStatistics &core : chip.cores)
      derive(cores.emplace_back(), core.front(), target, units, 1);
  }
  double cycles = real(std::max<int64_t>(counters.cycles, 1));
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
  counters.hbm.peakBytes = hbmPeakBytes;
  for (Activity &core : counters.cores)
    core.hbm.peakBytes = hbmPeakBytes;
  counters.target = target.name;
  counters.computedValues = computedValues;
  counters.assumptions.assign(assumptions.begin(), assumptions.end());
  counters.loadCycles = loadCycles;
  counters.timeUs = real(counters.cycles) / target.clockMhz;
  counters.estimates = estimate(target, totals, counters.timeUs);
  for (const Setting &setting : settings())
    counters.settings[std::string(setting.key)] = setting.get(target);
  return counters;
}

} // namespace tpusim

#include "runtime/report/Tally.h"

#include "runtime/analysis/LineTimes.h"
#include "runtime/analysis/NeededBytes.h"

#include <fmt/format.h>

#include <numeric>
#include <utility>

namespace tpusim {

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

namespace {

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
  size_t firstTensor = tensors.size();
  appendTensors(*launch.program, firstRows.size(), tensors);
  for (size_t i = 0; i < launch.kernelHashes.size(); ++i) {
    rows.push_back(
        {launch.program->labelOf(i), launch.kernelHashes[i], firstRows.size()});
    for (TensorUse &use : rows.back().label.uses)
      use.tensor +=
          firstTensor + (use.isTemporary ? launch.program->buffers.size() : 0);
  }
}

/// A program that only exchanges data, as one that reshards does, suits any
/// schedule.
void Tally::noteCompilation(const Executable &program) {
  if (program.policy == Policy::Unknown && program.kernels.size() == 1 &&
      program.kernels.front().tier == Tier::Collective)
    return;
  if (!std::exchange(hasComputed, true))
    compilation.policy = program.policy;
  else if (program.policy != compilation.policy)
    compilation.policy.reset();
  if (compilation.departures.empty())
    compilation.departures = program.departures;
}

void Tally::add(const LaunchRecord &launch) {
  const Executable &program = *launch.program;
  assert(canAdd(program.topology));
  if (program.topology.chips() > pod.chips()) {
    pod = program.topology;
    totals.standIns.resize(pod.chips());
    neededHbmBytes *= pod.chips();
    for (KernelRow &row : rows) {
      addWork(row.counted, row.counted, pod.chips() - 1);
      row.neededHbmBytes *= pod.chips();
    }
  }
  PodStatistics statistics = launch.statistics;
  statistics.standIns.resize(pod.chips());
  totals = addToCores(totals, statistics);
  noteCompilation(program);
  if (fasterCycles && launch.fasterCycles)
    fasterCycles->add(*launch.fasterCycles);
  else
    fasterCycles.reset();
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
  if (launch.hbmBytes > hbmPeakBytes) {
    hbmPeakBytes = launch.hbmBytes;
    fullestProgram = rows[std::min(firstRow, rows.size() - 1)].program;
  }
  CoreStatistics kernels = combine(statistics);
  NeededBytes needed = NeededBytes::of(program, kernels, pod.chips());
  neededHbmBytes += needed.ofLaunch;
  std::optional<SourceSites> sites;
  for (size_t i = 0; i < kernels.size(); ++i) {
    // A program without rows of its own lands on the last one, which is shared.
    KernelRow &row = rows[std::min(firstRow + i, rows.size() - 1)];
    accumulate(row.counted, kernels[i]);
    row.neededHbmBytes += needed.ofKernels[i];
    if (row.label.isCustom)
      addLineTimes(row.lines, row.label, kernels[i],
                   sites ? *sites : sites.emplace(program));
    int64_t liveBytes = program.labelOf(i).scratchBytes;
    int64_t deadBytes =
        liveBytes < 0 ? 0 : std::max<int64_t>(scratchBytes - liveBytes, 0);
    row.hbmPeakBytes = std::max(row.hbmPeakBytes, launch.hbmBytes - deadBytes);
  }
}

std::string Tally::nameOfRow(const KernelRow &row) const {
  if (firstRows.size() == 1 || row.program == 0)
    return row.label.name;
  return fmt::format("{}:{}", row.program, row.label.name);
}

std::vector<KernelLabel> Tally::labels() const {
  std::vector<KernelLabel> named;
  for (const KernelRow &row : rows)
    named.emplace_back(row.label).name = nameOfRow(row);
  return named;
}

} // namespace tpusim

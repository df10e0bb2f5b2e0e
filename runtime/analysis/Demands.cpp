#include "runtime/analysis/Demands.h"

#include <numeric>

namespace tpusim {

using enum Resource;

/// Below this share of the time, a saving does not make its resource the bound.
static constexpr double leastSaving = 0.06;
/// Units take turns unless one saves this share, or twice as much as the next.
static constexpr double decisiveSaving = 0.3;
/// A resource that is in demand for more than this share sets the pace.
static constexpr double saturation = 0.85;

void TimeBy::add(const TimeBy &other) {
  std::ranges::transform(*this, other, begin(), std::plus());
}

/// The time of the busiest unit of a kind in these states.
static double longest(const KernelStatistics &counted,
                      std::span<const Unit> units, UnitKind kind,
                      std::initializer_list<UnitState> states) {
  Cycle most = 0;
  for (size_t unit = 0; unit < counted.units.size(); ++unit) {
    Cycle cycles = 0;
    for (UnitState state : states)
      cycles += units[unit].kind == kind ? counted.units[unit][state] : 0;
    most = std::max(most, cycles);
  }
  return real(most);
}

Demands Demands::of(const KernelStatistics &counted, const Target &target,
                    std::span<const Unit> units, int64_t chips,
                    double linkCyclesPerWait) {
  using State = UnitState;
  auto timeOf = [&](UnitKind kind, std::initializer_list<State> states) {
    return longest(counted, units, kind, states);
  };
  auto by = [&](Cause cause) { return real(counted.breakdown[cause]); };
  Demands result = {
      real(std::reduce(counted.breakdown.begin(), counted.breakdown.end()))};
  auto &[cycles, demanded, exposed, fixedCycles] = result;
  fixedCycles = by(Cause::Launch);

  double cores = real(chips * target.cores);
  demanded[Mxu] = timeOf(UnitKind::Mxu, {State::Busy, State::Weights});
  demanded[Vector] = timeOf(UnitKind::Vector, {State::Busy});
  demanded[Vmem] =
      std::max(
          real(counted.vmemReadBytes) / real(target.vmem.readBytesPerCycle),
          real(counted.vmemWriteBytes) / real(target.vmem.writeBytesPerCycle)) /
      cores;
  demanded[Hbm] =
      std::max(real(counted.hbmBusyTime) / KernelStatistics::hbmTimePerCycle,
               real(counted.hbmReadBytes + counted.hbmWriteBytes) /
                   target.sustainedHbmBytesPerCycle()) /
      real(chips);
  demanded[Cmem] = real(counted.cmemReadBytes + counted.cmemWriteBytes) /
                   target.cmemBytesPerCycle() / real(chips);
  demanded[Dma] = timeOf(UnitKind::Dma, {State::Busy, State::Startup});
  demanded[Scalar] = timeOf(UnitKind::Scalar, {State::Busy});
  demanded[Host] =
      real(std::max(counted.hostReadBytes, counted.hostWriteBytes)) /
      target.hostBytesPerCycle() / real(chips);
  exposed[Host] = std::min(by(Cause::Ici), demanded[Host]);
  double waitsForChips = by(Cause::Ici) - exposed[Host];
  demanded[Ici] = waitsForChips * linkCyclesPerWait;

  // A unit's time alone is shared among its work, its waits for VMEM, and the
  // draining of its pipeline.
  double vectorActive =
      timeOf(UnitKind::Vector, {State::Busy, State::Vmem, State::Drain});
  double together = vectorActive - by(Cause::Vector);
  auto shareOut = [&](Resource unit, UnitKind kind, double active) {
    double alone = (active - together) / std::max(active, 1.0);
    double stalled = timeOf(kind, {State::Vmem});
    exposed[unit] = std::min(demanded[unit], active - together);
    exposed[Vmem] += stalled;
    // Ports that stall a unit for so long set its pace while it is busy too.
    if (stalled > demanded[unit] / 2)
      demanded[Vmem] = std::max(demanded[Vmem], demanded[unit] + stalled);
    exposed[Latency] +=
        alone * std::max(active - demanded[unit] - stalled, 0.0);
  };
  shareOut(Mxu, UnitKind::Mxu, by(Cause::Mxu));
  shareOut(Vector, UnitKind::Vector, vectorActive);

  // A wait for data is for the busiest part of its path, as far as that part is
  // busy while transfers are in flight. The rest is their round trips.
  Resource slowest =
      std::ranges::max({Hbm, Dma, Cmem, Vmem}, {},
                       [&](Resource part) { return demanded[part]; });
  double inFlight = std::max({timeOf(UnitKind::Hbm, {State::Busy}),
                              by(Cause::Dma), demanded[slowest], 1.0});
  double waited = by(Cause::Dma) * demanded[slowest] / inFlight;
  exposed[slowest] += waited;
  // A saturated HBM starves the pipeline. Its units then work one at a time,
  // and the core hardly seems to wait.
  if (result.isSaturated(Hbm))
    exposed[Hbm] = cycles - fixedCycles;
  exposed[Ici] = std::min(waitsForChips, demanded[Ici]);
  exposed[Scalar] = by(Cause::Scalar);
  exposed[Latency] += by(Cause::Launch) + by(Cause::Dma) - waited +
                      waitsForChips - exposed[Ici];
  demanded[Latency] = exposed[Latency];
  return result;
}

bool Demands::isSaturated(Resource resource) const {
  return demanded[resource] > saturation * (cycles - fixedCycles);
}

double Demands::savedBy(Resource resource, double fewerCycles) const {
  double floor = 0;
  for (Resource other : {Mxu, Vector, Vmem, Hbm, Cmem, Dma, Scalar})
    floor = std::max(floor, other == resource ? 0 : demanded[other]);
  return std::max(
      std::min({fewerCycles, exposed[resource], cycles - fixedCycles - floor}),
      0.0);
}

TimeBy Demands::savings() const {
  TimeBy saved{};
  for (size_t i = 0; i < saved.size(); ++i) {
    auto resource = static_cast<Resource>(i);
    saved[resource] = savedBy(resource, demanded[resource] / 2);
  }
  return saved;
}

void chooseBound(Activity::Roofline &roofline, const TimeBy &savings,
                 const Demands &whole) {
  auto ranked = [](const TimeBy &times) {
    std::array<Resource, std::size(resourceNames)> order{};
    for (size_t i = 0; i < order.size(); ++i)
      order[i] = static_cast<Resource>(i);
    std::ranges::sort(order, {},
                      [&](Resource r) { return std::pair(-times[r], r); });
    return std::pair(order[0], order[1]);
  };
  auto [first, second] =
      whole.cycles > 0 ? ranked(savings) : std::pair(Latency, Latency);
  std::string_view word;
  if (savings[first] < leastSaving * whole.cycles) {
    word = "balanced";
    std::tie(first, second) = ranked(whole.demanded);
  } else if (first != Latency && second != Latency &&
             savings[first] < decisiveSaving * whole.cycles &&
             savings[first] < 2 * savings[second]) {
    word = "turns";
  }
  roofline.limits = {std::string(nameOf(first))};
  if (!word.empty())
    roofline.limits.emplace_back(nameOf(second));
  roofline.bound = word.empty() ? roofline.limits.front() : word;
}

Target twiceAsFast(Target target, Resource resource) {
  auto twice = [](auto &...rates) { ((rates *= 2), ...); };
  Target::Vector &unit = target.vector;
  switch (resource) {
  case Mxu:
    twice(target.mxu.rowsPerCycle, target.mxu.weightRowsPerCycle);
    target.mxu.passGapCycles /= 2;
    break;
  case Vector:
    twice(unit.alus, unit.loadSlots, unit.storeSlots, unit.eups, unit.xlus,
          unit.tripsPerCycle);
    break;
  case Vmem:
    twice(target.vmem.readBytesPerCycle, target.vmem.writeBytesPerCycle);
    break;
  case Hbm:
    twice(target.hbm.gbPerS);
    break;
  default:
    assert(resource == Ici);
    twice(target.ici.gbPerS);
  }
  return target;
}

} // namespace tpusim

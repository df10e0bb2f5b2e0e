#include "sim/model/timeline/Ledger.h"

#include <utility>

namespace tpusim {

std::vector<Unit> unitsOf(const Target &target) {
  std::vector<Unit> units = {{UnitKind::Scalar, "scalar"}};
  for (int64_t i = 0; i < target.mxu.count; ++i)
    units.push_back({UnitKind::Mxu, "mxu" + std::to_string(i)});
  units.push_back({UnitKind::Vector, "vector"});
  for (int64_t i = 0; i < target.dma.engines; ++i)
    units.push_back({UnitKind::Dma, "dma" + std::to_string(i)});
  units.push_back({UnitKind::Hbm, "hbm"});
  return units;
}

void Spending::add(const Spending &from, const Spending &to) {
  auto addTo = [](auto &sums, const auto &before, const auto &after) {
    for (size_t i = 0; i < sums.size(); ++i)
      sums.data()[i] += after.data()[i] - before.data()[i];
  };
  addTo(breakdown, from.breakdown, to.breakdown);
  for (size_t unit = 0; unit < units.size(); ++unit)
    addTo(units[unit], from.units[unit], to.units[unit]);
  if (from.atSites == to.atSites)
    return;
  atSites.resize(to.atSites.size());
  addTo(atSites, from.atSites, to.atSites);
}

Ledger::Ledger(const Target &target, const Clock &clock) : clock(clock) {
  for (const Unit &unit : unitsOf(target))
    units.push_back({unit.kind});
}

size_t Ledger::numberOf(UnitKind kind, int64_t index) const {
  return std::ranges::find(units, kind, &Account::kind) - units.begin() + index;
}

void Ledger::begin(size_t labelCount, size_t siteCount,
                   std::span<Observer *const> newObservers) {
  observers = newObservers;
  spent =
      spentBeforeKernel = {.units = decltype(Spending::units)(units.size())};
  kernels.assign(labelCount + 1, spent);
  spent.atSites = spentBeforeKernel.atSites = std::vector<Cycle>(siteCount);
  current = labelCount;
  chargedUntil = clock.now();
  scalarWaits = {};
  for (Account &unit : units)
    unit = {unit.kind, UnitState::Idle, chargedUntil};
  setState(numberOf(UnitKind::Scalar), UnitState::Launch);
}

void Ledger::enterKernel(size_t label) {
  chargeAll();
  if (current < kernels.size() - 1) {
    kernels[current].add(spentBeforeKernel, spent);
    spentBeforeKernel = spent;
  }
  current = label;
  for (Observer *observer : observers)
    observer->kernelEntered(label, chargedUntil);
}

void Ledger::finish(CoreStatistics &statistics) {
  kernels[current].add(spentBeforeKernel, total());
  for (size_t label = 0; label < kernels.size(); ++label) {
    statistics[label].breakdown = kernels[label].breakdown;
    statistics[label].units = std::move(kernels[label].units);
    statistics[label].cyclesAtSites = std::move(kernels[label].atSites);
  }
  for (Observer *observer : std::exchange(observers, {}))
    observer->finished(chargedUntil);
}

const Spending &Ledger::total() {
  chargeAll();
  return spent;
}

void Ledger::describe(Fingerprint &fingerprint) const {
  for (const Account &unit : units)
    fingerprint.add(unit.state);
}

void Ledger::changeState(size_t unit, UnitState state) {
  chargeCore();
  chargeUnit(unit);
  units[unit].state = state;
  for (Observer *observer : observers)
    observer->stateChanged(unit, state, chargedUntil);
}

void Ledger::setActive(UnitKind kind, bool active) {
  chargeCore();
  (kind == UnitKind::Mxu ? activeMxus : activeVectorUnits) += active ? 1 : -1;
}

void Ledger::noteIssue(size_t unit, size_t instruction, Cycle from, Cycle to) {
  for (Observer *observer : observers)
    observer->instructionIssued(unit, instruction, from, to);
}

void Ledger::chargeCore() {
  Cycle now = clock.now();
  Cycle elapsed = now - std::exchange(chargedUntil, now);
  UnitState scalar = units.front().state;
  scalarWaits[scalar] += elapsed;

  Cause cause = Cause::Scalar;
  if (activeMxus > 0)
    cause = Cause::Mxu;
  else if (activeVectorUnits > 0)
    cause = Cause::Vector;
  else if (scalar == UnitState::Dma)
    cause = Cause::Dma;
  else if (scalar == UnitState::Ici)
    cause = Cause::Ici;
  else if (scalar == UnitState::Launch)
    cause = Cause::Launch;
  spent.breakdown[cause] += elapsed;
  if (!spent.atSites.empty())
    chargeSite(cause, elapsed);
}

/// The cycles go to the instruction of the unit that is their cause.
void Ledger::chargeSite(Cause cause, Cycle elapsed) {
  if (cause != Cause::Mxu && cause != Cause::Vector && cause != Cause::Dma)
    return;
  UnitKind kind = cause == Cause::Mxu      ? UnitKind::Mxu
                  : cause == Cause::Vector ? UnitKind::Vector
                                           : UnitKind::Scalar;
  auto unit = std::ranges::find_if(units, [&](const Account &account) {
    return account.kind == kind && account.site != 0;
  });
  if (unit != units.end())
    spent.atSites[unit->site] += elapsed;
}

/// `chargeCore` must come first.
void Ledger::chargeUnit(size_t unit) {
  Account &account = units[unit];
  CyclesBy<UnitState> &cycles = spent.units[unit];
  Cycle elapsed = chargedUntil - std::exchange(account.since, chargedUntil);
  auto waitedIn = [&](UnitState state, Cycle &before) {
    return scalarWaits[state] - std::exchange(before, scalarWaits[state]);
  };
  Cycle forDma = waitedIn(UnitState::Dma, account.dmaWaitsBefore);
  Cycle forLaunch = waitedIn(UnitState::Launch, account.launchWaitsBefore);
  if (account.state == UnitState::Idle) {
    if (account.kind != UnitKind::Mxu && account.kind != UnitKind::Vector)
      forDma = 0;
    cycles[UnitState::Dma] += forDma;
    cycles[UnitState::Launch] += forLaunch;
    elapsed -= forDma + forLaunch;
  }
  cycles[account.state] += elapsed;
}

void Ledger::chargeAll() {
  chargeCore();
  for (size_t unit = 0; unit < units.size(); ++unit)
    chargeUnit(unit);
}

} // namespace tpusim

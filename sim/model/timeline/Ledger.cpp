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

Ledger::Ledger(const Target &target, const Clock &clock) : clock(clock) {
  for (const Unit &unit : unitsOf(target))
    units.push_back({unit.kind});
}

size_t Ledger::numberOf(UnitKind kind, int64_t index) const {
  return std::ranges::find(units, kind, &Account::kind) - units.begin() + index;
}

void Ledger::begin(size_t labelCount, std::span<Observer *const> newObservers) {
  observers = newObservers;
  KernelStatistics blank;
  blank.units.resize(units.size());
  kernels.assign(labelCount + 1, blank);
  current = labelCount;
  chargedUntil = clock.now();
  scalarWaits = {};
  for (Account &unit : units)
    unit = {unit.kind, UnitState::Idle, chargedUntil};
  setState(numberOf(UnitKind::Scalar), UnitState::Launch);
}

void Ledger::enterKernel(size_t label) {
  chargeAll();
  if (current == kernels.size() - 1)
    std::swap(kernels[label], kernels[current]);
  current = label;
  ++kernel().calls;
  for (Observer *observer : observers)
    observer->kernelEntered(label, chargedUntil);
}

CoreStatistics Ledger::finish() {
  chargeAll();
  if (current == kernels.size() - 1)
    kernel().calls = 1;
  for (Observer *observer : std::exchange(observers, {}))
    observer->finished(chargedUntil);
  return kernels;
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
  kernel().breakdown[cause] += elapsed;
}

/// `chargeCore` must come first.
void Ledger::chargeUnit(size_t unit) {
  Account &account = units[unit];
  CyclesBy<UnitState> &cycles = kernel().units[unit];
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

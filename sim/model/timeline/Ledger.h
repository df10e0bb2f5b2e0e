#pragma once

#include "sim/model/timeline/Clock.h"
#include "sim/model/timeline/Observer.h"

#include <span>

namespace tpusim {

/// Charges every cycle of a core to one cause and one kernel, and every cycle
/// of each unit to one state. Units report their changes as they happen.
class Ledger {
public:
  Ledger(const Target &target, const Clock &clock);

  size_t numberOf(UnitKind kind, int64_t index = 0) const;

  /// The observers must live until `finish`.
  void begin(size_t labelCount, std::span<Observer *const> newObservers);
  /// Cycles before the first label count for the first kernel entered.
  void enterKernel(size_t label);
  CoreStatistics finish();

  void setState(size_t unit, UnitState state) {
    if (units[unit].state != state)
      changeState(unit, state);
  }
  /// Whether an MXU or the vector unit has an instruction under way.
  void setActive(UnitKind kind, bool active);
  void noteIssue(size_t unit, size_t instruction, Cycle from, Cycle to);

  size_t currentLabel() const { return current; }
  KernelStatistics &kernel() { return kernels[current]; }

private:
  struct Account {
    UnitKind kind;
    UnitState state = UnitState::Idle;
    Cycle since = 0;
    /// `scalarWaits` at `since`, which tells why an idle unit had no work.
    Cycle dmaWaitsBefore = 0, launchWaitsBefore = 0;
  };

  void changeState(size_t unit, UnitState state);
  void chargeCore();
  void chargeUnit(size_t unit);
  void chargeAll();

  const Clock &clock;
  std::span<Observer *const> observers;
  std::vector<Account> units;
  CoreStatistics kernels;
  size_t current = 0;
  Cycle chargedUntil = 0;
  /// The scalar unit's cycles in each state since the launch.
  CyclesBy<UnitState> scalarWaits{};
  int activeMxus = 0;
  int activeVectorUnits = 0;
};

} // namespace tpusim

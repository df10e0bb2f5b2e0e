#pragma once

#include "sim/model/timeline/Fingerprint.h"
#include "sim/model/timeline/Observer.h"

#include <span>

namespace tpusim {

/// A core's cycles over some time, by cause and by the state of each unit.
struct Spending {
  CyclesBy<Cause> breakdown{};
  std::vector<CyclesBy<UnitState>> units;
  /// As in `KernelStatistics`.
  std::vector<Cycle> atSites;

  /// Adds what was spent between two totals.
  void add(const Spending &from, const Spending &to);
};

/// Charges every cycle of a core to one cause and one kernel, and every cycle
/// of each unit to one state. Units report their changes as they happen.
class Ledger {
public:
  Ledger(const Target &target, const Clock &clock);

  size_t numberOf(UnitKind kind, int64_t index = 0) const;

  /// The observers must live until `finish`.
  void begin(size_t labelCount, size_t siteCount,
             std::span<Observer *const> newObservers);
  /// Cycles before the first label count for the first kernel entered.
  void enterKernel(size_t label);
  /// Fills in the cycles of each kernel.
  void finish(CoreStatistics &statistics);

  void setState(size_t unit, UnitState state) {
    if (units[unit].state != state)
      changeState(unit, state);
  }
  /// Whether an MXU or the vector unit has an instruction under way.
  void setActive(UnitKind kind, bool active);
  /// The site of the instruction that a unit works on or waits at, or 0.
  void setSite(size_t unit, uint32_t site) {
    if (units[unit].site == site)
      return;
    chargeCore();
    units[unit].site = site;
  }
  void noteIssue(size_t unit, size_t instruction, Cycle from, Cycle to);

  size_t currentLabel() const { return current; }

  /// What has been spent since the launch.
  const Spending &total();
  /// Charges again what was spent between two earlier totals.
  void repeat(const Spending &from, const Spending &to) { spent.add(from, to); }
  void describe(Fingerprint &fingerprint) const;

private:
  struct Account {
    UnitKind kind;
    UnitState state = UnitState::Idle;
    Cycle since = 0;
    /// `scalarWaits` at `since`, which tells why an idle unit had no work.
    Cycle dmaWaitsBefore = 0, launchWaitsBefore = 0;
    uint32_t site = 0;
  };

  void changeState(size_t unit, UnitState state);
  void chargeCore();
  void chargeSite(Cause cause, Cycle elapsed);
  void chargeUnit(size_t unit);
  void chargeAll();

  const Clock &clock;
  std::span<Observer *const> observers;
  std::vector<Account> units;
  Spending spent, spentBeforeKernel;
  /// As in `CoreStatistics`.
  std::vector<Spending> kernels;
  size_t current = 0;
  Cycle chargedUntil = 0;
  /// The scalar unit's cycles in each state since the launch.
  CyclesBy<UnitState> scalarWaits{};
  int activeMxus = 0;
  int activeVectorUnits = 0;
};

} // namespace tpusim

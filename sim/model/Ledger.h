#pragma once

#include "sim/model/Clock.h"
#include "sim/model/Statistics.h"

namespace tpusim {

/// Charges every cycle of a core to one cause and one kernel. Units report
/// their changes of state as they happen.
class Ledger {
public:
  explicit Ledger(const Clock &clock) : clock(clock) {}

  void begin(size_t labelCount);
  /// Cycles before the first label count for the first kernel entered.
  void enterKernel(size_t label);
  CoreStatistics finish();

  /// `unit` is `Mxu` or `Vector`.
  void setActive(Cause unit, bool active);
  /// `Scalar` when it runs or waits for the other units, else `Dma` or
  /// `Launch`.
  void setScalarCause(Cause cause);

  size_t currentLabel() const { return current; }
  KernelStatistics &kernel() { return kernels[current]; }

private:
  void chargeUntilNow();

  const Clock &clock;
  CoreStatistics kernels;
  size_t current = 0;
  Cycle chargedUntil = 0;
  int activeMxus = 0;
  int activeVectorUnits = 0;
  Cause scalarCause = Cause::Launch;
};

} // namespace tpusim

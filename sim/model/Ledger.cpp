#include "sim/model/Ledger.h"

#include <utility>

namespace tpusim {

void Ledger::begin(size_t labelCount) {
  kernels.assign(labelCount + 1, {});
  current = labelCount;
  chargedUntil = clock.now();
  scalarCause = Cause::Launch;
}

void Ledger::enterKernel(size_t label) {
  chargeUntilNow();
  if (current == kernels.size() - 1)
    std::swap(kernels[label], kernels[current]);
  current = label;
  ++kernel().calls;
}

CoreStatistics Ledger::finish() {
  chargeUntilNow();
  if (current == kernels.size() - 1)
    kernel().calls = 1;
  return kernels;
}

void Ledger::setActive(Cause unit, bool active) {
  chargeUntilNow();
  (unit == Cause::Mxu ? activeMxus : activeVectorUnits) += active ? 1 : -1;
}

void Ledger::setScalarCause(Cause cause) {
  chargeUntilNow();
  scalarCause = cause;
}

void Ledger::chargeUntilNow() {
  Cause cause = scalarCause;
  if (activeMxus > 0)
    cause = Cause::Mxu;
  else if (activeVectorUnits > 0)
    cause = Cause::Vector;
  Cycle now = clock.now();
  kernel().breakdown[cause] += now - std::exchange(chargedUntil, now);
}

} // namespace tpusim

#include "sim/model/core/Semaphores.h"

namespace tpusim {

void Semaphores::deliver(Signal &signal) {
  signal.arrived = true;
  deliveredEvent.notify(sc_core::SC_ZERO_TIME);
}

void Semaphores::receive(int64_t semaphore, int64_t amount,
                         size_t instruction) {
  Received &held = fromOthers[semaphore];
  held = {held.amount + amount, instruction};
  deliveredEvent.notify(sc_core::SC_ZERO_TIME);
}

int64_t Semaphores::available(int64_t semaphore) const {
  int64_t arrived = 0;
  for (const Signal &signal : signals) {
    if (signal.semaphore != semaphore)
      continue;
    if (!signal.arrived)
      return arrived;
    arrived += signal.amount;
  }
  auto held = fromOthers.find(semaphore);
  return arrived + (held == fromOthers.end() ? 0 : held->second.amount);
}

bool Semaphores::tryTake(int64_t semaphore, int64_t count) {
  if (available(semaphore) < count)
    return false;

  for (auto signal = signals.begin(); signal != signals.end() && count > 0;) {
    if (signal->semaphore == semaphore) {
      int64_t taken = std::min(count, signal->amount);
      count -= taken;
      signal->amount -= taken;
    }
    signal = signal->amount == 0 ? signals.erase(signal) : std::next(signal);
  }
  if (count > 0 && (fromOthers[semaphore].amount -= count) == 0)
    fromOthers.erase(semaphore);
  return true;
}

void Semaphores::describe(Fingerprint &fingerprint) const {
  fingerprint.add(signals.size(), fromOthers.size());
  for (const Signal &signal : signals) {
    fingerprint.add(signal.semaphore, signal.amount, signal.arrived);
    if (!signal.arrived)
      describe(signal, fingerprint);
  }
  for (const auto &[semaphore, held] : fromOthers)
    fingerprint.add(semaphore, held.amount);
}

} // namespace tpusim

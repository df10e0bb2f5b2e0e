#include "sim/model/core/Semaphores.h"

namespace tpusim {

void Semaphores::deliver(Signal &signal) {
  signal.arrived = true;
  deliveredEvent.notify(sc_core::SC_ZERO_TIME);
}

int64_t Semaphores::promised(int64_t semaphore) const {
  int64_t total = 0;
  for (const Signal &signal : signals)
    total += signal.semaphore == semaphore ? signal.amount : 0;
  return total;
}

int64_t Semaphores::available(int64_t semaphore) const {
  int64_t arrived = 0;
  for (const Signal &signal : signals) {
    if (signal.semaphore != semaphore)
      continue;
    if (!signal.arrived)
      break;
    arrived += signal.amount;
  }
  return arrived;
}

bool Semaphores::tryTake(int64_t semaphore, int64_t count) {
  if (available(semaphore) < count)
    return false;

  for (auto signal = signals.begin(); count > 0;) {
    if (signal->semaphore == semaphore) {
      int64_t taken = std::min(count, signal->amount);
      count -= taken;
      signal->amount -= taken;
    }
    signal = signal->amount == 0 ? signals.erase(signal) : std::next(signal);
  }
  return true;
}

} // namespace tpusim

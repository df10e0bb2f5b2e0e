#include "sim/model/timeline/Alarm.h"

#include <utility>

namespace tpusim {

Agenda::Agenda(const sc_core::sc_module_name &name, const Target &target)
    : sc_module(name), clock(target) {
  SC_METHOD(ring);
  sensitive << due;
  dont_initialize();
}

void Agenda::describe(Fingerprint &fingerprint) const {
  for (const Alarm *alarm : alarms)
    fingerprint.addTimes(alarm->dueAt);
}

void Agenda::wakeBy(Cycle cycle) {
  if (cycle < earliest)
    due.notify(clock.delayUntil(earliest = cycle));
}

void Agenda::ring() {
  Cycle now = std::exchange(earliest, never), next = never;
  for (Alarm *alarm : alarms) {
    if (alarm->dueAt <= now) {
      alarm->dueAt = never;
      alarm->rang.notify();
    }
    next = std::min(next, alarm->dueAt);
  }
  wakeBy(next);
}

} // namespace tpusim

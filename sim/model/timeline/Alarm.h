#pragma once

#include "sim/model/timeline/Fingerprint.h"

namespace tpusim {

class Alarm;

/// Rings the alarms of one chip. SystemC leaves open the order of processes
/// that wake at the same time, and in practice that order depends on all
/// earlier notifications. Here it is that in which the alarms were made, so
/// units that compete for a port in one cycle always win in the same order.
class Agenda : public sc_core::sc_module {
public:
  Agenda(const sc_core::sc_module_name &name, const Target &target);

  void describe(Fingerprint &fingerprint) const;

  const Clock clock;

private:
  SC_HAS_PROCESS(Agenda);
  friend class Alarm;

  void wakeBy(Cycle cycle);
  void ring();

  std::vector<Alarm *> alarms;
  Cycle earliest = never;
  sc_core::sc_event due;
};

/// How one process waits for a cycle.
class Alarm {
public:
  explicit Alarm(Agenda &agenda) : agenda(agenda) {
    agenda.alarms.push_back(this);
  }

  const sc_core::sc_event &event() const { return rang; }

  void ringNow() { rang.notify(sc_core::SC_ZERO_TIME); }
  /// It keeps only the earliest of the cycles that it is set for.
  void setFor(Cycle cycle) {
    if (cycle <= agenda.clock.now())
      ringNow();
    else if (cycle < dueAt)
      agenda.wakeBy(dueAt = cycle);
  }
  /// Suspends the calling thread, unless `cycle` has come. Nobody else may set
  /// the alarm meanwhile.
  void sleepUntil(Cycle cycle) {
    if (cycle <= agenda.clock.now())
      return;
    agenda.wakeBy(dueAt = cycle);
    sc_core::wait(rang);
  }

private:
  friend class Agenda;

  Agenda &agenda;
  Cycle dueAt = never;
  sc_core::sc_event rang;
};

} // namespace tpusim

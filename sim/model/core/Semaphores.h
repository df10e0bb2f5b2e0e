#pragma once

#include "sim/isa/Region.h"

#include <systemc>

#include <list>

namespace tpusim {

/// A core's semaphores. Each is the queue of its signals that no wait has
/// consumed. A transfer owns its bytes for as long as its signal is queued, so
/// whether a program races does not depend on timing.
class Semaphores {
public:
  struct Signal {
    int64_t semaphore = 0;
    int64_t amount = 1;
    bool arrived = false;
    Footprint owned;
    size_t instruction = 0; ///< The one that promised it.
  };

  /// The reference is valid until a wait consumes the signal.
  Signal &promise(Signal signal) {
    return signals.emplace_back(std::move(signal));
  }
  void deliver(Signal &signal);

  /// What the semaphore will reach once all its signals have arrived.
  int64_t promised(int64_t semaphore) const;
  /// What has arrived, up to the first signal that has not.
  int64_t available(int64_t semaphore) const;
  /// Consumes `count` if that much has arrived, in order.
  bool tryTake(int64_t semaphore, int64_t count);

  const std::list<Signal> &outstanding() const { return signals; }
  const sc_core::sc_event &delivered() const { return deliveredEvent; }

private:
  std::list<Signal> signals;
  sc_core::sc_event deliveredEvent;
};

} // namespace tpusim

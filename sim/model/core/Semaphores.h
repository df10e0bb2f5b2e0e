#pragma once

#include "sim/model/timeline/Fingerprint.h"

#include <list>
#include <map>

namespace tpusim {

/// A core's semaphores. A wait takes the core's own transfers and signals
/// first, in the order of the program, and then the signals of other cores.
class Semaphores {
public:
  struct Signal {
    int64_t semaphore = 0;
    int64_t amount = 1;
    bool arrived = false;
    int64_t serial = 0;
  };
  /// The signals of other cores that one semaphore holds.
  struct Received {
    int64_t amount = 0;
    size_t instruction = 0; ///< The one that gave the latest.
  };

  /// The reference is valid until a wait consumes the signal.
  Signal &promise(int64_t semaphore, int64_t amount) {
    return signals.emplace_back(Signal{semaphore, amount, false, ++serials});
  }
  void deliver(Signal &signal);
  void receive(int64_t semaphore, int64_t amount, size_t instruction);

  /// What has arrived, up to the first signal that has not.
  int64_t available(int64_t semaphore) const;
  /// Consumes `count` if that much has arrived, in order.
  bool tryTake(int64_t semaphore, int64_t count);

  const std::map<int64_t, Received> &received() const { return fromOthers; }
  const sc_core::sc_event &delivered() const { return deliveredEvent; }

  void describe(Fingerprint &fingerprint) const;
  /// Says which of the signals is meant.
  void describe(const Signal &signal, Fingerprint &fingerprint) const {
    fingerprint.add(serials - signal.serial);
  }

private:
  std::list<Signal> signals;
  std::map<int64_t, Received> fromOthers;
  int64_t serials = 0;
  sc_core::sc_event deliveredEvent;
};

} // namespace tpusim

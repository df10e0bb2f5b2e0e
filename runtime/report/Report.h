#pragma once

#include "sim/model/timeline/Observer.h"
#include "tpusim/Counters.h"

namespace tpusim {

/// An observer that makes a file of what it sees. A run that does not reach
/// `complete` leaves the file as it was.
class Report : public Observer {
public:
  /// Null for a chip that it does not show.
  virtual Observer *observerOf(int64_t chip) {
    return chip == 0 ? this : nullptr;
  }
  virtual void complete(const Counters &counters) = 0;
};

} // namespace tpusim

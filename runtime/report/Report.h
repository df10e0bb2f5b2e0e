#pragma once

#include "sim/model/timeline/Observer.h"
#include "tpusim/Counters.h"

namespace tpusim {

/// Watches a run, and makes a file of what it sees. A run that does not reach
/// `complete` leaves the file as it was.
class Report {
public:
  virtual ~Report() = default;

  /// Call it once for each core of each chip, in order. It is null for a chip
  /// that is not shown.
  virtual Observer *observerOf(int64_t chip, int64_t core) = 0;
  virtual void complete(const Counters &counters) = 0;
};

} // namespace tpusim

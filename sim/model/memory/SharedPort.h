#pragma once

#include "sim/model/timeline/Fingerprint.h"

#include <vector>

namespace tpusim {

/// The bandwidth of a memory on the chip, which several units share, first come
/// first served.
class SharedPort {
public:
  explicit SharedPort(double bytesPerCycle) : capacity(bytesPerCycle) {}

  /// Books the bytes evenly over `cycles` where there is room, and later where
  /// there is not. Returns the cycle at which they end. `start` never decreases
  /// from call to call.
  Cycle book(Cycle start, Cycle cycles, int64_t bytes);
  void describe(Fingerprint &fingerprint) const;

private:
  /// The rate booked from the end of the previous interval until this one's.
  struct Interval {
    Cycle end;
    double rate;
  };

  double capacity;
  std::vector<Interval> intervals;
};

} // namespace tpusim

#pragma once

#include "sim/target/Target.h"

#include <systemc>

namespace tpusim {

constexpr Cycle never = INT64_MAX;

/// A time in fractions of a cycle, so that short requests add up rightly.
/// Unlike a double, it rounds alike early and late in a run.
using FineTime = __int128;
constexpr int fineTimeBits = 24;

constexpr FineTime fineTimeOf(Cycle cycles) {
  return static_cast<FineTime>(cycles) << fineTimeBits;
}
/// Rounds down, so that a sum of whole cycles is not taken for more.
constexpr FineTime fineTimeOf(double cycles) {
  return cycles < 0x1p32 ? static_cast<int64_t>(cycles * (1 << fineTimeBits))
                         : fineTimeOf(static_cast<Cycle>(cycles));
}
constexpr Cycle nearestCycleTo(FineTime time) {
  return static_cast<Cycle>((time + fineTimeOf(0.5)) >> fineTimeBits);
}
constexpr Cycle firstCycleFrom(FineTime time) {
  return static_cast<Cycle>(-(-time >> fineTimeBits));
}

/// Converts between cycles and SystemC time. The period is rounded to the time
/// resolution; rates are per cycle, so cycle counts do not depend on that.
class Clock {
public:
  explicit Clock(const Target &target)
      : period(
            sc_core::sc_time(1e3 / target.clockMhz, sc_core::SC_NS).value()) {}

  /// Rounds up.
  Cycle cycleAt(const sc_core::sc_time &time) const {
    return static_cast<Cycle>((time.value() + period - 1) / period);
  }
  Cycle now() const {
    const sc_core::sc_time &time =
        sc_core::sc_get_curr_simcontext()->time_stamp();
    if (time != latestTime)
      latestCycle = cycleAt(latestTime = time);
    return latestCycle;
  }

  sc_core::sc_time timeOf(Cycle cycle) const {
    return sc_core::sc_time::from_value(cycle * period);
  }
  /// Zero if `cycle` has passed.
  sc_core::sc_time delayUntil(Cycle cycle) const {
    sc_core::sc_time time = timeOf(cycle);
    const sc_core::sc_time &current = sc_core::sc_time_stamp();
    return time > current ? time - current : sc_core::SC_ZERO_TIME;
  }

  /// Suspends the calling thread, unless `cycle` has come.
  void waitUntil(Cycle cycle) const {
    if (cycle > now())
      sc_core::wait(delayUntil(cycle));
  }

private:
  sc_dt::uint64 period;
  /// Units ask for the time much more often than it changes.
  mutable sc_core::sc_time latestTime;
  mutable Cycle latestCycle = 0;
};

} // namespace tpusim

#pragma once

#include "sim/target/Target.h"

#include <systemc>

namespace tpusim {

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
  Cycle now() const { return cycleAt(sc_core::sc_time_stamp()); }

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
};

} // namespace tpusim

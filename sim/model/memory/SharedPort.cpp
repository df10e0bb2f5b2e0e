#include "sim/model/memory/SharedPort.h"

#include <bit>
#include <cmath>

namespace tpusim {

Cycle SharedPort::book(Cycle start, Cycle cycles, int64_t bytes) {
  if (bytes == 0)
    return start + cycles;
  std::erase_if(intervals, [&](const Interval &interval) {
    return interval.end <= start;
  });

  auto left = static_cast<double>(bytes);
  double wanted = left / static_cast<double>(std::max<Cycle>(cycles, 1));
  Cycle time = start;
  // Half a byte absorbs rounding, so that an idle port never adds a cycle.
  constexpr double slack = 0.5;
  auto cyclesAt = [&](double rate) {
    return static_cast<Cycle>(std::ceil((left - slack) / rate));
  };
  for (size_t i = 0; left > slack; ++i) {
    if (i == intervals.size())
      intervals.push_back({time + cyclesAt(std::min(wanted, capacity)), 0});
    double rate = std::min(wanted, capacity - intervals[i].rate);
    auto span = static_cast<double>(intervals[i].end - time);
    if (rate * span > left + slack &&
        time + cyclesAt(rate) < intervals[i].end) {
      intervals.insert(intervals.begin() + i,
                       {time + cyclesAt(rate), intervals[i].rate});
      span = static_cast<double>(intervals[i].end - time);
    }
    intervals[i].rate += rate;
    left -= rate * span;
    time = intervals[i].end;
  }
  return std::max(time, start + cycles);
}

void SharedPort::describe(Fingerprint &fingerprint) const {
  for (const Interval &interval : intervals)
    if (interval.end > fingerprint.now)
      fingerprint.add(interval.end - fingerprint.now,
                      std::bit_cast<int64_t>(interval.rate));
  fingerprint.add(-1);
}

} // namespace tpusim

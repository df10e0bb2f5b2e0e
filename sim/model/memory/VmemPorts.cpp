#include "sim/model/memory/VmemPorts.h"

#include <cmath>

namespace tpusim {

Cycle VmemPorts::Port::book(Cycle start, Cycle cycles, int64_t bytes) {
  if (bytes == 0)
    return start + cycles;
  std::erase_if(steps, [&](const Step &step) { return step.end <= start; });

  auto left = static_cast<double>(bytes);
  double wanted = left / static_cast<double>(std::max<Cycle>(cycles, 1));
  Cycle time = start;
  // Half a byte absorbs rounding, so that an idle port never adds a cycle.
  constexpr double slack = 0.5;
  auto cyclesAt = [&](double rate) {
    return static_cast<Cycle>(std::ceil((left - slack) / rate));
  };
  for (size_t i = 0; left > slack; ++i) {
    if (i == steps.size())
      steps.push_back({time + cyclesAt(std::min(wanted, capacity)), 0});
    double rate = std::min(wanted, capacity - steps[i].rate);
    auto span = static_cast<double>(steps[i].end - time);
    if (rate * span > left + slack && time + cyclesAt(rate) < steps[i].end) {
      steps.insert(steps.begin() + i, {time + cyclesAt(rate), steps[i].rate});
      span = static_cast<double>(steps[i].end - time);
    }
    steps[i].rate += rate;
    left -= rate * span;
    time = steps[i].end;
  }
  return std::max(time, start + cycles);
}

} // namespace tpusim

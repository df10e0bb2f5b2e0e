#pragma once

#include "sim/exec/Workers.h"

#include <deque>

namespace tpusim {

/// The compute instructions whose values nobody has asked for yet.
///
/// SystemC runs one core at a time. But the cores of a pod run nearly in step,
/// so when one needs its results, the others have a backlog too. All are then
/// computed side by side, each in its own order.
class Backlog {
public:
  struct Lane {
    std::vector<std::function<void()>> instructions;
    double nanoseconds = 0;
  };

  /// `threads` is as for `Workers`.
  explicit Backlog(int threads) : workers(threads) {}

  /// For one more core.
  Lane &addLane() { return lanes.emplace_back(); }

  /// `compute` may touch only what belongs to the lane's core.
  void add(Lane &lane, double nanoseconds, auto compute) {
    if (lanes.size() == 1 || workers.threadCount() == 1)
      return compute();
    lane.instructions.emplace_back(std::move(compute));
    lane.nanoseconds += nanoseconds;
    if (lane.instructions.size() >= mostInstructions)
      finish(lane);
  }
  /// Afterwards the core's VMEM is up to date.
  void finish(const Lane &lane) {
    if (!lane.instructions.empty())
      finishAll();
  }

  Workers workers;

private:
  static constexpr size_t mostInstructions = 256;

  void finishAll();

  std::deque<Lane> lanes;
};

} // namespace tpusim

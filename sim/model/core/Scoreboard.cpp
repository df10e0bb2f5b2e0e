#include "sim/model/core/Scoreboard.h"

namespace tpusim {

static bool mustWait(const Task &earlier, const Task &later) {
  // Results leave one MXU in order, so it accumulates without a pause.
  if (earlier.opcode == Opcode::Matmul && later.opcode == Opcode::Matmul &&
      earlier.wake == later.wake)
    return overlaps(earlier.footprint.writes[0], later.footprint.reads[0]);
  return findConflict(earlier.footprint, later.footprint) != nullptr;
}

void Scoreboard::order(Task &task) {
  for (Task *earlier : unfinished) {
    if (mustWait(*earlier, task)) {
      earlier->dependents.push_back(&task);
      ++task.blockers;
    }
  }
}

void Scoreboard::retire(Task &task) {
  for (Task *dependent : task.dependents)
    if (--dependent->blockers == 0)
      dependent->wake->notify(sc_core::SC_ZERO_TIME);
  unfinished.erase(std::ranges::find(unfinished, &task));
  if (unfinished.empty())
    emptiedEvent.notify(sc_core::SC_ZERO_TIME);
}

} // namespace tpusim

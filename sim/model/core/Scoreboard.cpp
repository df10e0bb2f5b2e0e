#include "sim/model/core/Scoreboard.h"

namespace tpusim {

static bool mustWait(const Task &earlier, const Task &later) {
  const Work &first = *earlier.work, &second = *later.work;
  // Results leave one MXU in order, so it accumulates without a pause.
  if (earlier.wake == later.wake && first.action == Action::Multiply &&
      second.action == Action::Multiply)
    return overlaps(first.footprint.writes[0], second.footprint.reads[0]);
  return findConflict(first.footprint, second.footprint) != nullptr;
}

void Scoreboard::order(Task &task) {
  task.serial = ++serials;
  const VmemSpan reads = task.work->reads, writes = task.work->writes;
  for (const Entry &earlier : unfinished) {
    if ((earlier.writes.meets(reads) || earlier.writes.meets(writes) ||
         earlier.reads.meets(writes)) &&
        mustWait(*earlier.task, task)) {
      earlier.task->dependents.push_back(&task);
      ++task.blockers;
    }
  }
}

void Scoreboard::track(Task &task) {
  unfinished.push_back({task.work->reads, task.work->writes, &task});
}

void Scoreboard::retire(Task &task) {
  for (Task *dependent : task.dependents)
    if (--dependent->blockers == 0)
      dependent->wake->ringNow();
  task.dependents.clear();
  unfinished.erase(std::ranges::find(unfinished, &task, &Entry::task));
  if (unfinished.empty())
    emptiedEvent.notify(sc_core::SC_ZERO_TIME);
}

} // namespace tpusim

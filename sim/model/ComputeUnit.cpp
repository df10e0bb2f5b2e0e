#include "sim/model/ComputeUnit.h"

#include <limits>

namespace tpusim {

ComputeUnit::ComputeUnit(const sc_core::sc_module_name &name,
                         CoreResources &core, Cause cause, int64_t queueDepth)
    : sc_module(name), core(core), cause(cause), queueDepth(queueDepth) {
  SC_METHOD(advance);
  sensitive << wake;
  dont_initialize();
}

void ComputeUnit::push(Task task) {
  if (waiting.empty())
    wake.notify(core.clock.delayUntil(task.issuedAt));
  Task &queued = waiting.emplace_back(std::move(task)).task;
  queued.wake = &wake;
  core.scoreboard.order(queued);
  core.scoreboard.track(queued);
}

void ComputeUnit::advance() {
  constexpr Cycle never = std::numeric_limits<Cycle>::max();
  const Cycle now = core.clock.now();
  Cycle next = never;

  running.remove_if([&](Entry &entry) {
    if (entry.doneAt > now)
      return false;
    core.scoreboard.retire(entry.task);
    return true;
  });

  while (!waiting.empty() && waiting.front().task.blockers == 0) {
    Entry &entry = waiting.front();
    Cycle start = std::max(entry.task.issuedAt, freeFor(entry.task));
    if (start > now) {
      next = start;
      break;
    }
    Cycle issueEnd = core.vmemPorts.book(now, entry.task.cost);
    occupy(entry.task, issueEnd);
    entry.doneAt = issueEnd + entry.task.cost.latencyCycles;
    running.splice(running.end(), waiting, waiting.begin());
    dequeuedEvent.notify(sc_core::SC_ZERO_TIME);
  }

  if (active == running.empty()) {
    active = !active;
    core.ledger.setActive(cause, active);
  }
  for (const Entry &entry : running)
    next = std::min(next, entry.doneAt);
  if (next != never)
    wake.notify(core.clock.delayUntil(next));
}

} // namespace tpusim

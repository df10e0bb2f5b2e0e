#include "sim/model/core/ComputeUnit.h"

#include <utility>

namespace tpusim {

ComputeUnit::ComputeUnit(const sc_core::sc_module_name &name,
                         CoreResources &core, UnitKind kind, int64_t index,
                         int64_t queueDepth)
    : sc_module(name), core(core), kind(kind),
      number(core.ledger.numberOf(kind, index)), queueDepth(queueDepth),
      wake(core.agenda) {
  SC_METHOD(advance);
  sensitive << wake.event();
  dont_initialize();
}

void ComputeUnit::push(std::shared_ptr<const Work> work, size_t instruction,
                       Cycle issuedAt) {
  if (waiting.empty())
    wake.setFor(issuedAt);
  if (spare.empty())
    spare.emplace_back().task.wake = &wake;
  waiting.splice(waiting.end(), spare, spare.begin());
  Task &task = waiting.back().task;
  task.work = std::move(work);
  task.instruction = instruction;
  task.issuedAt = issuedAt;
  core.scoreboard.order(task);
  core.scoreboard.track(task);
}

void ComputeUnit::describe(Fingerprint &fingerprint) const {
  fingerprint.add(waiting.size(), running.size());
  for (const Entry &entry : waiting)
    core.scoreboard.describe(entry.task, fingerprint);
  for (const Entry &entry : running) {
    core.scoreboard.describe(entry.task, fingerprint);
    fingerprint.addTimes(entry.workEnd, entry.issueEnd, entry.doneAt);
  }
  describeHardware(fingerprint);
}

void ComputeUnit::advance() {
  const Cycle now = core.clock.now();
  for (auto next = running.begin(); next != running.end();) {
    if (auto entry = next++; entry->doneAt <= now) {
      core.scoreboard.retire(entry->task);
      spare.splice(spare.begin(), running, entry);
    }
  }

  Cycle next = startTasks(now);
  for (const Entry &entry : running)
    for (Cycle change : {entry.workEnd, entry.issueEnd, entry.doneAt})
      if (change > now || change == entry.doneAt)
        next = std::min(next, change);
  if (next != never)
    wake.setFor(next);

  if (active == running.empty()) {
    active = !active;
    core.ledger.setActive(kind, active);
  }
  core.ledger.setState(number, stateAt(now));
  core.ledger.setSite(number, active ? running.front().task.work->site : 0);
}

Cycle ComputeUnit::startTasks(Cycle now) {
  while (!waiting.empty() && waiting.front().task.blockers == 0) {
    Entry &entry = waiting.front();
    const Task &task = entry.task;
    if (Cycle start = std::max(task.issuedAt, freeFor(task)); start > now)
      return start;
    Cost paced = task.work->cost;
    paced.issueCycles = claim(task, now);
    entry.workEnd = now + paced.issueCycles;
    entry.issueEnd = core.vmemPorts.book(now, paced);
    entry.doneAt = entry.issueEnd + task.work->cost.latencyCycles;
    occupy(task, entry.issueEnd);
    // Loops that overlap are shown one after another.
    Cycle shownFrom = std::exchange(lastIssueEnd, entry.issueEnd);
    core.ledger.noteIssue(number, task.instruction,
                          kind == UnitKind::Vector ? std::max(now, shownFrom)
                                                   : now,
                          entry.issueEnd);
    running.splice(running.end(), waiting, waiting.begin());
    dequeuedEvent.notify(sc_core::SC_ZERO_TIME);
  }
  return never;
}

UnitState ComputeUnit::stateAt(Cycle now) const {
  bool loads = false, waitsForVmem = false;
  for (const Entry &entry : running) {
    if (now >= entry.workEnd)
      waitsForVmem |= now < entry.issueEnd;
    else if (entry.task.work->action == Action::LoadWeights)
      loads = true;
    else
      return UnitState::Busy;
  }
  if (waitsForVmem)
    return UnitState::Vmem;
  if (loads)
    return UnitState::Weights;
  if (!running.empty())
    return UnitState::Drain;
  bool isBlocked = !waiting.empty() && waiting.front().task.issuedAt <= now;
  return isBlocked ? UnitState::Dependency : UnitState::Idle;
}

} // namespace tpusim

#pragma once

#include "sim/model/interpreter/Work.h"
#include "sim/model/timeline/Alarm.h"

namespace tpusim {

/// An instruction that the scalar unit has handed to another unit.
struct Task {
  std::shared_ptr<const Work> work;
  size_t instruction = 0;
  /// The scalar unit runs ahead, so this may be later than the present.
  Cycle issuedAt = 0;

  /// It rings when the last blocker retires. It also identifies the unit.
  Alarm *wake = nullptr;
  /// Its number in the order of the program.
  int64_t serial = 0;
  int blockers = 0;
  std::vector<Task *> dependents;
};

/// Makes compute instructions take their time in program order wherever their
/// VMEM footprints conflict, and lets them overlap elsewhere.
class Scoreboard {
public:
  /// Blocks `task` on the unfinished compute tasks that it conflicts with.
  void order(Task &task);
  /// Lets later tasks block on `task`, which must live until `retire`.
  void track(Task &task);
  void retire(Task &task);

  bool empty() const { return unfinished.empty(); }
  const sc_core::sc_event &emptied() const { return emptiedEvent; }

  /// Which tasks block which follows from their work and their order.
  void describe(const Task &task, Fingerprint &fingerprint) const {
    fingerprint.add(task.work->serial, serials - task.serial);
    fingerprint.addTimes(task.issuedAt);
  }

private:
  /// The spans lie together, since they rule out most pairs.
  struct Entry {
    VmemSpan reads, writes;
    Task *task;
  };

  std::vector<Entry> unfinished;
  int64_t serials = 0;
  sc_core::sc_event emptiedEvent;
};

} // namespace tpusim

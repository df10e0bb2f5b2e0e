#pragma once

#include "sim/cost/Costs.h"

#include <systemc>

namespace tpusim {

/// An instruction that the scalar unit has handed to another unit.
struct Task {
  Opcode opcode = Opcode::Halt;
  size_t instruction = 0;
  /// The scalar unit runs ahead, so this may be later than the present.
  Cycle issuedAt = 0;
  Cost cost;
  Footprint footprint;

  /// Notified when the last blocker retires. It also identifies the unit.
  sc_core::sc_event *wake = nullptr;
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
  void track(Task &task) { unfinished.push_back(&task); }
  void retire(Task &task);

  bool empty() const { return unfinished.empty(); }
  const sc_core::sc_event &emptied() const { return emptiedEvent; }

private:
  std::vector<Task *> unfinished;
  sc_core::sc_event emptiedEvent;
};

} // namespace tpusim

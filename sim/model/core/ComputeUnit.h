#pragma once

#include "sim/cost/VectorSlots.h"
#include "sim/model/core/CoreResources.h"

#include <list>

namespace tpusim {

/// A pipelined unit that starts the tasks of a bounded queue in order. It wakes
/// when a task can start or ends, never on each cycle.
class ComputeUnit : public sc_core::sc_module {
public:
  bool full() const { return std::ssize(waiting) >= queueDepth; }
  const sc_core::sc_event &dequeued() const { return dequeuedEvent; }
  void push(std::shared_ptr<const Work> work, size_t instruction,
            Cycle issuedAt);
  void describe(Fingerprint &fingerprint) const;

protected:
  ComputeUnit(const sc_core::sc_module_name &name, CoreResources &core,
              UnitKind kind, int64_t index, int64_t queueDepth);

  /// When the hardware that `task` needs is free.
  virtual Cycle freeFor(const Task &task) const = 0;
  /// Starts the task now. Returns how many cycles it takes if VMEM keeps up.
  virtual Cycle claim(const Task &task, Cycle /*now*/) {
    return task.work->cost.issueCycles;
  }
  /// Holds the task's hardware until `issueEnd`.
  virtual void occupy(const Task &task, Cycle issueEnd) = 0;
  virtual void describeHardware(Fingerprint &fingerprint) const = 0;

private:
  SC_HAS_PROCESS(ComputeUnit);

  struct Entry {
    Task task;
    Cycle workEnd = 0; ///< Had VMEM kept up.
    Cycle issueEnd = 0;
    Cycle doneAt = 0;
  };

  void advance();
  /// Returns when the next waiting task can start, if that is known.
  Cycle startTasks(Cycle now);
  UnitState stateAt(Cycle now) const;

  CoreResources &core;
  UnitKind kind;
  size_t number;
  int64_t queueDepth;
  /// Entries that are done are kept for their memory.
  std::list<Entry> waiting, running, spare;
  bool active = false;
  Cycle lastIssueEnd = 0;
  Alarm wake;
  sc_core::sc_event dequeuedEvent;
};

/// A weight-stationary systolic array with two weight buffers: one tile loads
/// while rows stream through the other.
class MatrixUnit final : public ComputeUnit {
public:
  MatrixUnit(const sc_core::sc_module_name &name, CoreResources &core,
             int64_t index)
      : ComputeUnit(name, core, UnitKind::Mxu, index,
                    core.target.mxu.queueDepth) {}

private:
  /// Tasks start in order, so a load finds the spare buffer free: the last rows
  /// for the tile before it have begun to stream.
  Cycle freeFor(const Task &task) const override {
    return task.work->action == Action::LoadWeights
               ? loadedAt
               : std::max(loadedAt, streamedAt);
  }
  void occupy(const Task &task, Cycle issueEnd) override {
    (task.work->action == Action::LoadWeights ? loadedAt : streamedAt) =
        issueEnd;
  }
  void describeHardware(Fingerprint &fingerprint) const override {
    fingerprint.addTimes(loadedAt, streamedAt);
  }

  Cycle loadedAt = 0;
  Cycle streamedAt = 0;
};

/// The ALUs, EUP and XLU. A few independent loops can run at once, as a VLIW
/// compiler would interleave them. Each takes the slots that the earlier ones
/// leave, and they end in order.
class VectorUnit final : public ComputeUnit {
public:
  VectorUnit(const sc_core::sc_module_name &name, CoreResources &core)
      : ComputeUnit(name, core, UnitKind::Vector, 0,
                    core.target.vector.queueDepth),
        slots(core.target) {}

private:
  Cycle freeFor(const Task & /*task*/) const override { return slots.freeAt(); }
  Cycle claim(const Task &task, Cycle now) override {
    return slots.claim(task.work->cost, now) - now;
  }
  void occupy(const Task & /*task*/, Cycle issueEnd) override {
    slots.occupy(issueEnd);
  }
  void describeHardware(Fingerprint &fingerprint) const override {
    slots.forEachTime([&](Cycle time) { fingerprint.addTimes(time); });
  }

  VectorSlots slots;
};

} // namespace tpusim

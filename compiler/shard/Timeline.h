#pragma once

/// Estimates how long a chip's StableHLO takes, and where it waits for the
/// links, if the chip computes whatever it can while collectives are under way.

#include "compiler/collectives/ChipGroups.h"
#include "compiler/shard/WorkCost.h"

namespace tpuc::shard {

struct Task {
  double cycles = 0;
  /// The task occupies the links, and otherwise the cores.
  bool usesLinks = false;
  /// The numbers of the earlier tasks that must be done first.
  SmallVector<size_t, 2> needs;
};

/// The outcome of running tasks. The cores and the links each run one task at a
/// time, and always take the first in the list that is ready.
struct Timeline {
  explicit Timeline(ArrayRef<Task> tasks);

  double cycles = 0;
  double linkCycles = 0;
  /// For each task, how long the cores were idle while it ran.
  std::vector<double> waits;
};

/// The basic blocks whose own ops include collectives, and whose values are all
/// tensors with static shapes. Inner ones come first.
SmallVector<Block *> blocksWithCollectives(func::FuncOp entry);

/// The op's operands, and the values that its regions use from outside.
SmallVector<Value> inputsOf(Operation *op);

/// Turns ops into tasks. The ops must be in one of `blocksWithCollectives`.
class TaskCosts {
public:
  explicit TaskCosts(Operation *entry)
      : target(targetOf(entry)), topology(topologyOf(entry)) {}

  /// The task, without its needs, if the op's tensors had these shapes.
  Task taskOf(Operation *op, ArrayRef<Shape> shapes);
  Task taskOf(Operation *op);
  /// One task for each op, with the needs among them.
  std::vector<Task> tasksOf(ArrayRef<Operation *> ops);
  const Rule &ruleOf(Operation *op);
  /// Must be called before an op that this has seen is erased.
  void forget(Operation *op) { rules.erase(op); }

  const Target &target;

private:
  const Topology &topology;
  std::unordered_map<Operation *, Rule> rules;
  std::map<const void *, ChipGroups> groups;
};

} // namespace tpuc::shard

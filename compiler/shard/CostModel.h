#pragma once

#include "compiler/shard/Graph.h"
#include "compiler/shard/WorkCost.h"

namespace tpuc::shard {

/// How one op is divided among the chips, and what that is estimated to cost.
struct Plan {
  /// The mesh axes that shard each factor of the op's rule.
  Sharding factors;
  double cycles = 0;

  /// The sharding in which the op reads or produces one of its tensors.
  Sharding shardingOf(const Node &node, size_t tensor) const;
  /// The axes along which the chips end up with partial results.
  Axes partialAxes(const Node &node) const;
};

/// Roughly estimates one chip's cycles and memory, in order to compare
/// shardings.
class CostModel {
public:
  CostModel(const Target &target, const Graph &graph)
      : target(target), graph(graph) {}

  /// Chooses how to run an op, given the shardings of its tensors.
  ///
  /// If the operands are sharded compatibly, the op is sharded that way too.
  /// Otherwise each tensor in turn gets to decide, the others are resharded to
  /// suit it, and the plan with the fewest cycles wins. For example, if the
  /// rows of a and the columns of b in `a @ b` are sharded along the same axis,
  /// one of the two must be gathered, and the estimate decides which.
  Plan plan(const Node &node, const Shardings &shardings) const;
  double cyclesOf(const Shardings &shardings) const;
  /// By how many bytes the peak of the live tensors exceeds HBM, or 0.
  int64_t excessBytes(const Shardings &shardings) const;

private:
  Plan follow(const Node &node, const Shardings &shardings,
              ArrayRef<size_t> tensors) const;
  double moveCycles(const Node &node, const Plan &plan,
                    const Shardings &shardings) const;
  double moveCycles(size_t variable, Sharding from, const Axes &partial,
                    const Sharding &to) const;
  double workCycles(const Node &node, const Plan &plan) const;

  const Target &target;
  const Graph &graph;
};

} // namespace tpuc::shard

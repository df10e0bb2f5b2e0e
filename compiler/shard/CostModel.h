#pragma once

#include "compiler/shard/Graph.h"

namespace tpuc::shard {

/// How one node runs.
struct Plan {
  /// The axes that split each factor.
  Sharding factors;
  double cycles = 0;

  /// What the op takes or gives as that tensor.
  Sharding shardingOf(const Node &node, size_t tensor) const;
  Axes partialAxes(const Node &node) const;
};

/// Rough cycles and bytes of one chip, to compare shardings by.
class CostModel {
public:
  CostModel(const Target &target, const Graph &graph)
      : target(target), graph(graph) {}

  /// The cheapest way to run the node between its tensors' shardings.
  Plan plan(const Node &node, const Shardings &shardings) const;
  double cyclesOf(const Shardings &shardings) const;
  /// By how much the tensors that are live at once exceed HBM.
  int64_t excessBytes(const Shardings &shardings) const;

private:
  Plan follow(const Node &node, const Shardings &shardings,
              ArrayRef<size_t> tensors) const;
  double moveCycles(const Node &node, const Plan &plan,
                    const Shardings &shardings) const;
  double moveCycles(size_t variable, Sharding from, const Axes &partial,
                    const Sharding &to) const;
  double workCycles(const Node &node, const Plan &plan) const;
  double matrixCycles(const Node &node, const Plan &plan) const;

  const Target &target;
  const Graph &graph;
};

inline bool isContraction(Operation *op) {
  return isa<stablehlo::DotGeneralOp, stablehlo::ConvolutionOp>(op);
}

} // namespace tpuc::shard

#pragma once

#include "compiler/shard/CostModel.h"

namespace tpuc::shard {

/// Makes `op`, whose operands are the parts that the plan wants, work on those.
/// Returns what stands for its results, which may be partial.
SmallVector<Value> makeLocal(const Graph &graph, const Node &node,
                             const Plan &plan, Operation *op);

} // namespace tpuc::shard

#pragma once

#include "compiler/shard/CostModel.h"

namespace tpuc::shard {

/// A resharded copy is reused only within this many nodes, and is otherwise
/// made again. Keeping the gathered copy of a fully sharded weight from the
/// forward to the backward pass would undo the saving of memory.
constexpr size_t maxReuseNodes = 200;

/// Rewrites the entry to work on one chip's parts, and inserts the collectives.
/// Manual regions are not inlined yet, but afterwards their operands and
/// results have the same shapes outside as inside.
void rewrite(const Graph &graph, const CostModel &costs,
             const Shardings &shardings);

/// Adapts `op` to work on one chip's parts. Its operands must already be
/// sharded as `plan` requires. Returns the values that replace its results,
/// which are partial results if the plan shards a reduction.
SmallVector<Value> makeLocal(const Graph &graph, const Node &node,
                             const Plan &plan, Operation *op);

} // namespace tpuc::shard

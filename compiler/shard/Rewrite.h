#pragma once

#include "compiler/shard/CostModel.h"

namespace tpuc::shard {

/// Rewrites the entry to work on one chip's parts, and inserts the collectives.
/// Manual regions are not inlined yet, but afterwards their operands and
/// results have the same shapes outside as inside.
void rewrite(const Graph &graph, const CostModel &costs,
             const Shardings &shardings);

} // namespace tpuc::shard

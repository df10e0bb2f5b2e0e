#pragma once

#include "compiler/shard/CostModel.h"

namespace tpuc::shard {

/// Rewrites the entry to work on one chip's parts. Manual regions stay, with
/// operands and results of the shapes that they have inside.
void rewrite(const Graph &graph, const CostModel &costs,
             const Shardings &shardings);

} // namespace tpuc::shard

#pragma once

#include "compiler/shard/CostModel.h"

namespace tpuc::shard {

/// Spreads the user's shardings over the graph. Where two want the same axis in
/// one tensor, the one that spreads first has it, so several orders are tried.
Shardings followAnnotations(const Graph &graph, const CostModel &costs);

/// Adds the splits that make the program fastest within HBM.
Shardings shardAutomatically(const Graph &graph, const CostModel &costs,
                             const Shardings &given);

/// For the report: "data", "tensor", "fully sharded", "split" or "replicated".
StringRef parallelismOf(const Graph &graph, const CostModel &costs,
                        const Shardings &shardings, size_t argument);

} // namespace tpuc::shard

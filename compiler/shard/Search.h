#pragma once

#include "compiler/shard/CostModel.h"

namespace tpuc::shard {

/// Propagates the user's annotations over the graph. When two of them compete
/// for an axis of the same tensor, the one that is propagated first wins. So
/// several orders are tried, and the cost model picks the best outcome.
Shardings followAnnotations(const Graph &graph, const CostModel &costs);

/// Adds to `given` the shardings that make the program fastest, by the cost
/// model, while it fits in HBM. Search.cpp explains the search.
Shardings shardAutomatically(const Graph &graph, const CostModel &costs,
                             const Shardings &given);

/// Names the kind of parallelism that an argument's sharding gives, for the
/// report: "data", "tensor", "fully sharded", "split" or "replicated".
StringRef parallelismOf(const Graph &graph, const CostModel &costs,
                        const Shardings &shardings, size_t argument);

} // namespace tpuc::shard

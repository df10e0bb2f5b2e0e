#pragma once

#include "compiler/shard/Graph.h"

namespace tpuc::shard {

/// The variables that changed, each with its sharding before.
using Changes = llvm::MapVector<size_t, Sharding>;

/// Splits a dimension by `axes`, as far as they extend what it has and are free
/// in the tensor. Then does so for all that is tied to it, however remotely.
void propagate(const Graph &graph, Shardings &shardings, size_t variable,
               size_t dim, const Axes &axes, Changes &changes);

/// What a tensor of the node says about the factor that `dim` is tied to.
Axes offerOf(const Graph &graph, const Shardings &shardings, const Node &node,
             size_t tensor, size_t dim);

} // namespace tpuc::shard

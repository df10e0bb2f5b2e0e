#pragma once

#include "compiler/shard/Graph.h"

namespace tpuc::shard {

/// The variables whose sharding changed, each with its earlier sharding, so
/// that a caller can undo the changes.
using Changes = llvm::MapVector<size_t, Sharding>;

/// Shards one dimension of a variable along `axes`, and spreads that sharding
/// through the graph, both forward and backward, to every dimension that the
/// ops' rules tie to it.
///
/// In `z = transpose(x) + y`, sharding dimension 0 of x shards dimension 1 of
/// the transpose, and so dimension 1 of z and, backward, of y.
///
/// A sharding only ever grows: a dimension takes the further axes if those it
/// has are a prefix of `axes`, and if no other dimension of its tensor uses
/// them. Where that fails, propagation stops, and the op there will reshard. So
/// it always ends, and the first sharding to reach a tensor wins.
void propagate(const Graph &graph, Shardings &shardings, size_t variable,
               size_t dim, const Axes &axes, Changes &changes);

/// The axes along which one of the node's tensors would have the op shard the
/// factor that `dim` is tied to. They are that dimension's own axes, without
/// manual ones and without any that the factor cannot take.
Axes offerOf(const Graph &graph, const Shardings &shardings, const Node &node,
             size_t tensor, size_t dim);

} // namespace tpuc::shard

#pragma once

/// Lets a fused dimension be sharded segment by segment.
///
/// A fused qkv projection has the columns [q | k | v], which are sliced apart
/// after the product. Sharded in the plain way over two chips, the first chip
/// would hold only queries, and the slices would need collectives. Instead,
/// each chip gets its share of every segment, in the weight as in the product:
///
///   whole    q0 q1 q2 q3 k0 k1 v0 v1
///   chip 0   q0 q1 k0 v0
///   chip 1   q2 q3 k1 v1
///
/// Each chip then slices its own heads out of its own part. Most ops cannot
/// tell the difference, because they treat all positions of a dimension alike.

#include "compiler/shard/CostModel.h"

namespace tpuc::shard {

/// What `findSegments` leaves for `settleSegments`.
struct FusedDims {
  /// An op that takes a dimension apart, or puts one together.
  struct Op {
    size_t node;
    /// The factor of the node's rule that stands for all the segments.
    int64_t factor;
    /// The numbers of the classes whose segments the op counts on.
    SmallVector<size_t> classes;
  };
  /// Such an op, if it cannot work on the shards of one of its dimensions.
  struct Declined {
    size_t node, tensor, dim;
    StringRef reason;
  };

  std::vector<Op> ops;
  std::vector<Declined> declined;
  /// Each class lists the variables and dimensions that have the same segments.
  std::vector<SmallVector<std::pair<size_t, size_t>>> classes;
};

/// Sets the `segments` of the graph's variables, and extends the rules of the
/// ops that separate or join segments, so that shardings propagate through
/// them.
FusedDims findSegments(Graph &graph);

/// Forgets the segments that no op needs under these shardings. A fully sharded
/// weight, for example, can then be gathered without being reordered.
void settleSegments(Graph &graph, const FusedDims &fused,
                    const CostModel &costs, const Shardings &shardings);

} // namespace tpuc::shard

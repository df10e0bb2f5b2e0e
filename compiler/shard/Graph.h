#pragma once

#include "compiler/shard/Annotations.h"
#include "compiler/shard/Rules.h"

namespace tpuc::shard {

/// The greatest common divisor of `sizes`, or 0 if there are none.
inline int64_t gcdOf(ArrayRef<int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{0},
                         std::gcd<int64_t, int64_t>);
}

/// A tensor whose sharding is to be found.
struct Variable {
  Shape shape;
  int64_t elementBytes = 0;
  /// The user's annotation. Propagation starts from an unsharded tensor, and
  /// may only add axes that agree with this.
  Annotation wish;
  /// For each dimension, the sizes of its segments, if it is sharded segment by
  /// segment (see Segments.h). The number of shards must divide each of them.
  SmallVector<Shape, 4> segments;
  /// The tensor enters or leaves a manual region (a shard_map), so it cannot be
  /// padded, and its shards must divide it evenly.
  bool isEven = false;
  /// The tensor is a constant, an iota or a broadcast. Each user recomputes it
  /// in the sharding that it needs, so it is never resharded.
  bool isRemade = false;
  /// The tensor depends on a single argument only, so it can be resharded
  /// early, while other work hides the communication.
  bool isEarly = false;
  /// If the tensor is one of several matmul results that are added up, their
  /// number. They share one all_reduce, so each is charged only its share.
  double summands = 1;
  /// The values that this variable stands for and that no node produces:
  /// arguments of basic blocks, and results of loops, branches and manual
  /// regions.
  SmallVector<Value, 1> values;
  /// The nodes that read or produce the tensor, in program order.
  SmallVector<size_t, 4> nodes;
};

/// Either an op, or an edge, which passes one operand into or out of a region.
struct Node {
  Operation *op = nullptr;
  OpOperand *edge = nullptr;
  Rule rule;
  /// The operands and then the results, in the order of `rule.ties`.
  SmallVector<size_t, 3> variables;
  size_t operandCount = 0;
  /// For an edge of a manual region, the manual axes of each dimension. The
  /// tensor outside the region, whose number is `outer`, is sharded along those
  /// first. The tensor inside does not see them.
  Sharding manual;
  size_t outer = 0;
  /// An estimate of how often the node runs, which is above 1 inside a loop.
  double repeats = 1;

  const Axes &prefixOf(size_t tensor, size_t dim) const;
};

/// The sharding of each variable of a graph.
using Shardings = std::vector<Sharding>;

/// The entry function as a graph of tensors and ops. The nodes are in program
/// order.
struct Graph {
  /// Throws `ShardingError`.
  Graph(func::FuncOp entry, const Mesh &mesh, const Annotations &annotations);

  Shardings unsplit() const;
  int64_t bytesOf(size_t variable, const Sharding &sharding) const;

  func::FuncOp entry;
  const Mesh &mesh;
  std::vector<Variable> variables;
  std::vector<Node> nodes;
  SmallVector<size_t> arguments, results;
};

} // namespace tpuc::shard

#pragma once

#include "compiler/shard/Annotations.h"
#include "compiler/shard/Rules.h"

namespace tpuc::shard {

/// A tensor whose sharding is to be found.
struct Variable {
  Shape shape;
  int64_t elementBytes = 0;
  /// What the user asked for. `sharding` grows into it.
  Annotation wish;
  /// It enters or leaves a manual region, so its splits must divide it.
  bool isEven = false;
  /// A constant, an iota or a broadcast, which each user makes for itself.
  bool isRemade = false;
  /// It follows from one argument alone, so other work can hide its moves.
  bool isEarly = false;
  /// It is one of so many products that are added up, and so are summed over
  /// chips together.
  double summands = 1;
  /// The arguments of blocks, and results of ops without a node, that it is.
  SmallVector<Value, 1> values;
  SmallVector<size_t, 4> nodes;
};

/// An op, or an edge: one operand that is passed on into or out of a region.
struct Node {
  Operation *op = nullptr;
  OpOperand *edge = nullptr;
  Rule rule;
  /// As in `rule.ties`.
  SmallVector<size_t, 3> variables;
  size_t operandCount = 0;
  /// On an edge of a manual region: its axes, which the outer one of the two
  /// tensors has first.
  Sharding manual;
  size_t outer = 0;
  /// A guess at how often it runs.
  double repeats = 1;

  const Axes &prefixOf(size_t tensor, size_t dim) const;
};

/// For each variable.
using Shardings = std::vector<Sharding>;

/// The entry as the partitioner sees it. Nodes are in the order of the program.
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

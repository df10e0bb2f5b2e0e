#pragma once

#include "compiler/shard/Mesh.h"

namespace tpuc::shard {

/// One step from a sharding to another. It takes `axes` from the end of one
/// dimension, or from the partial ones, and puts them at the end of another.
struct Move {
  enum Kind { Slice, ReduceScatter, AllReduce, AllToAll, AllGather };

  Kind kind;
  Axes axes;
  int64_t from = -1, to = -1;

  void applyTo(Sharding &sharding) const;
};

/// Along `partial`, chips hold results that are yet to be combined. A dimension
/// that does not divide evenly is whole before it gets other axes.
SmallVector<Move, 2> planMoves(const Mesh &mesh, ArrayRef<int64_t> shape,
                               const Sharding &from, const Axes &partial,
                               const Sharding &to);

} // namespace tpuc::shard

#pragma once

#include "compiler/shard/Mesh.h"

namespace tpuc::shard {

/// One operation on the way from one sharding to another. It removes `axes`
/// from the end of dimension `from`, and appends them to dimension `to`. A
/// slice and a reduction have no `from`, and an all_gather and an all_reduce
/// have no `to`.
struct Move {
  enum Kind { Slice, ReduceScatter, AllReduce, AllToAll, AllGather };

  Kind kind;
  Axes axes;
  int64_t from = -1, to = -1;

  void applyTo(Sharding &sharding) const;
};

/// Returns the moves that change a tensor's sharding from `from` to `to`. Chips
/// that differ along the `partial` axes hold partial results, which the moves
/// also combine. With one mesh axis x and a matrix:
///
///   from         partial    to           moves
///   [{}, {}]                [{x}, {}]    slice, without communication
///   [{}, {}]     x          [{x}, {}]    reduce_scatter
///   [{}, {}]     x          [{}, {}]     all_reduce
///   [{x}, {}]               [{}, {x}]    all_to_all
///   [{x}, {}]               [{}, {}]     all_gather
///
/// A dimension that its shards do not divide evenly is gathered completely
/// before it is sharded in another way, because the padding differs.
SmallVector<Move, 2> planMoves(const Mesh &mesh, ArrayRef<int64_t> shape,
                               const Sharding &from, const Axes &partial,
                               const Sharding &to);

} // namespace tpuc::shard

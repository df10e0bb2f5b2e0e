#pragma once

#include "compiler/builders/StablehloBuilder.h"
#include "compiler/shard/Graph.h"

namespace tpuc::shard {

/// Builds StableHLO on a chip's parts of tensors.
class PartBuilder : public StablehloBuilder {
public:
  PartBuilder(const Mesh &mesh, Operation *op)
      : StablehloBuilder(op), mesh(mesh) {}

  /// The number of this chip's shard along `axes`, times `scale`, as an i32
  /// scalar.
  Value positionOf(const Axes &axes, int64_t scale = 1);
  /// Converts a scalar to the element type of `type`, and broadcasts it.
  Value spread(Value scalar, RankedTensorType type);
  /// For each element of the part, its index along `dim` of the whole tensor,
  /// as i32.
  Value indicesOf(ArrayRef<int64_t> part, int64_t dim, const Axes &axes);

  /// Builds the moves that `planMoves` chooses. `combiner` names the op that
  /// combines partial results.
  Value reshard(Value part, const Variable &variable, Sharding from,
                const Sharding &to, const Axes &partial = {},
                StringRef combiner = "");

private:
  Value regroup(Value part, int64_t dim, ArrayRef<int64_t> segments,
                int64_t count, bool byShards);
  Value collective(StringRef name, Value part, ArrayRef<int64_t> shape,
                   const Axes &axes, SmallVector<NamedAttribute> attributes,
                   StringRef combiner = "");

  const Mesh &mesh;
};

} // namespace tpuc::shard

#pragma once

#include "compiler/builders/StablehloBuilder.h"
#include "compiler/shard/Mesh.h"

namespace tpuc::shard {

/// Builds StableHLO on a chip's parts of tensors.
class PartBuilder : public StablehloBuilder {
public:
  PartBuilder(const Mesh &mesh, Operation *op)
      : StablehloBuilder(op), mesh(mesh) {}

  /// Which part along `axes` this chip has, times `scale`, as a scalar of i32.
  Value positionOf(const Axes &axes, int64_t scale = 1);
  /// A scalar, converted and broadcast.
  Value spread(Value scalar, RankedTensorType type);
  /// Where each element lies along `dim` of the whole tensor, as i32.
  Value indicesOf(ArrayRef<int64_t> part, int64_t dim, const Axes &axes);

  /// As `planMoves` says. `combiner` is the op for partial results.
  Value reshard(Value part, ArrayRef<int64_t> whole, Sharding from,
                const Sharding &to, const Axes &partial = {},
                StringRef combiner = "");

private:
  Value collective(StringRef name, Value part, ArrayRef<int64_t> shape,
                   const Axes &axes, SmallVector<NamedAttribute> attributes,
                   StringRef combiner = "");

  const Mesh &mesh;
};

} // namespace tpuc::shard

#include "compiler/shard/PartBuilder.h"

#include "compiler/shard/Resharding.h"

namespace tpuc::shard {

Value PartBuilder::positionOf(const Axes &axes, int64_t scale) {
  Type type = RankedTensorType::get({}, builder.getIntegerType(32, false));
  auto with = [&](StringRef name, Value value, int64_t constant) {
    return apply(name, {value, full(type, constant)});
  };
  Value chip = make<stablehlo::PartitionIdOp>(type);
  Value position = full(type, 0);
  for (auto [stride, size] : mesh.merged(axes))
    position =
        apply("add", {with("multiply", position, size),
                      with("remainder", with("divide", chip, stride), size)});
  return convert(with("multiply", position, scale), builder.getI32Type());
}

Value PartBuilder::spread(Value scalar, RankedTensorType type) {
  return broadcast(convert(scalar, type.getElementType()), type.getShape(), {});
}

Value PartBuilder::indicesOf(ArrayRef<int64_t> part, int64_t dim,
                             const Axes &axes) {
  auto type = RankedTensorType::get(part, builder.getI32Type());
  return apply("add",
               {iota(type, dim), spread(positionOf(axes, part[dim]), type)});
}

Value PartBuilder::collective(StringRef name, Value part,
                              ArrayRef<int64_t> shape, const Axes &axes,
                              SmallVector<NamedAttribute> attributes,
                              StringRef combiner) {
  const ChipGroups &groups = mesh.groupsOf(axes);
  attributes.emplace_back(
      "replica_groups",
      DenseIntElementsAttr::get(
          RankedTensorType::get(
              {mesh.topology.chips() / groups.size, groups.size},
              builder.getI64Type()),
          groups.members));
  Region body;
  if (!combiner.empty())
    buildCombiner(body, combiner, getElementTypeOrSelf(part));
  return create(name, part, typeOf(part).clone(shape), attributes,
                body.empty() ? nullptr : &body)
      ->getResult(0);
}

/// Reorders a dimension that holds `count` shards of each of its segments,
/// whose sizes are in the proportions of `segments`. With `byShards`, it goes
/// from [q0 q1 k0 k1] to [q0 k0 q1 k1], and otherwise back.
Value PartBuilder::regroup(Value part, int64_t dim, ArrayRef<int64_t> segments,
                           int64_t count, bool byShards) {
  if (segments.empty())
    return part;
  Shape shape(shapeOf(part));
  auto withShards = [&](Value tensor) {
    Shape split(shapeOf(tensor));
    split[dim] /= count;
    split.insert(split.begin() + dim, count);
    return reshape(tensor, split);
  };
  int64_t total = std::reduce(segments.begin(), segments.end()), start = 0;
  Value from = byShards ? part : withShards(part);
  int64_t along = byShards ? dim : dim + 1;
  SmallVector<Value> pieces;
  for (int64_t segment : segments) {
    int64_t size = segment * shapeOf(from)[along] / total;
    Value piece = slice(from, along, start, start + size);
    start += size;
    Shape merged = shape;
    merged[dim] = size * count;
    pieces.push_back(byShards ? withShards(piece) : reshape(piece, merged));
  }
  return reshape(concatenate(*this, pieces, byShards ? dim + 1 : dim), shape);
}

Value PartBuilder::reshard(Value part, const Variable &variable, Sharding from,
                           const Sharding &to, const Axes &partial,
                           StringRef combiner) {
  ArrayRef<int64_t> whole = variable.shape;
  for (const Move &move : planMoves(mesh, whole, from, partial, to)) {
    int64_t count = mesh.countOf(move.axes);
    if (move.to >= 0 && from[move.to].empty())
      if (int64_t added = roundUp(whole[move.to], mesh.countOf(to[move.to])) -
                          whole[move.to])
        part = pad(part, full(typeOf(part).clone(ArrayRef<int64_t>()), 0),
                   move.to, 0, added);
    if (move.to >= 0)
      part = regroup(part, move.to, variable.segments[move.to], count,
                     /*byShards=*/true);
    Shape shape(shapeOf(part));
    if (move.from >= 0)
      shape[move.from] *= count;
    if (move.to >= 0)
      shape[move.to] /= count;

    switch (move.kind) {
    case Move::Slice: {
      Value start = positionOf(move.axes, shape[move.to]);
      SmallVector<Value> starts(shape.size(), full(start.getType(), 0));
      starts[move.to] = start;
      part = make<stablehlo::DynamicSliceOp>(typeOf(part).clone(shape), part,
                                             starts, shape);
      break;
    }
    case Move::ReduceScatter:
      part = collective("reduce_scatter", part, shape, move.axes,
                        {number("scatter_dimension", move.to)}, combiner);
      break;
    case Move::AllReduce:
      part = collective("all_reduce", part, shape, move.axes, {}, combiner);
      break;
    case Move::AllToAll:
      part = collective("all_to_all", part, shape, move.axes,
                        {number("split_dimension", move.to),
                         number("concat_dimension", move.from),
                         number("split_count", count)});
      break;
    case Move::AllGather:
      part = collective("all_gather", part, shape, move.axes,
                        {number("all_gather_dim", move.from)});
      break;
    }
    move.applyTo(from);
    if (move.from >= 0)
      part = regroup(part, move.from, variable.segments[move.from], count,
                     /*byShards=*/false);
    if (move.from >= 0 && from[move.from].empty() &&
        shape[move.from] > whole[move.from])
      part = slice(part, move.from, 0, whole[move.from]);
  }
  return part;
}

} // namespace tpuc::shard

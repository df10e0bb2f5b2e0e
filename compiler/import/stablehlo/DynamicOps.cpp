/// The ops that take sizes as operands. Once the inputs' shapes are bound,
/// those are constants.

#include "compiler/import/stablehlo/StablehloExpansion.h"

namespace tpuc {

using namespace stablehlo;
using Expansion = StablehloExpansion;

Expansion::Results Expansion::dimensionSize() {
  uint64_t dim = cast<GetDimensionSizeOp>(op).getDimension();
  if (dim >= shapeOf(x[0]).size() || shapeOf(x[0])[dim] > INT32_MAX)
    return invalid("dimension");
  return Values{full(RankedTensorType::get({}, builder.getI32Type()),
                     static_cast<double>(shapeOf(x[0])[dim]))};
}

Expansion::Results Expansion::cutDimension() {
  uint64_t dim = cast<SetDimensionSizeOp>(op).getDimension();
  FailureOr<Shape> size = integers(x[1]);
  if (failed(size))
    return failure();
  if (dim >= shapeOf(x[0]).size() || size->size() != 1 || size->front() < 0)
    return invalid("dimension or size");
  return Values{slice(x[0], static_cast<int64_t>(dim), 0, size->front())};
}

Expansion::Results Expansion::withShape() {
  FailureOr<Shape> shape = shapeFrom(x.back());
  if (failed(shape))
    return failure();
  return recreate(op->getName().stripDialect().split("dynamic_").second,
                  ArrayRef(x).drop_back(), {},
                  typeOf(op->getResult(0)).clone(*shape));
}

Expansion::Results Expansion::dynamicPad() {
  Attributes attributes;
  for (auto [name, operand] :
       llvm::zip(std::array{"edge_padding_low", "edge_padding_high",
                            "interior_padding"},
                 ArrayRef(x).drop_front(2))) {
    FailureOr<Shape> known = integers(operand);
    if (failed(known))
      return failure();
    attributes.push_back(list(name, *known));
  }
  return recreate("pad", {x[0], x[1]}, attributes);
}

Expansion::Results Expansion::dynamicSlice() {
  FailureOr<Shape> strides = integers(x[3]);
  if (failed(strides))
    return failure();
  std::optional<Shape> starts = findIntegers(x[1]), limits = findIntegers(x[2]);
  if (starts && limits)
    return recreate("slice", x[0],
                    {list("start_indices", *starts),
                     list("limit_indices", *limits),
                     list("strides", *strides)});

  // JAX writes the limits as the starts plus the sizes.
  auto added = x[2].getDefiningOp<AddOp>();
  Value unknown = starts ? x[2] : x[1];
  FailureOr<Shape> sizes =
      shapeFrom(added && added.getLhs() == x[1] ? added.getRhs() : unknown);
  if (failed(sizes))
    return failure();
  if (shapeOf(x[1]) != ArrayRef(typeOf(x[0]).getRank()) ||
      llvm::any_of(*strides, [](int64_t stride) { return stride != 1; }))
    return invalid("list of starts or strides");
  Values operands = {x[0]};
  for (int64_t dim = 0; dim < typeOf(x[0]).getRank(); ++dim)
    operands.push_back(ReshapeOp::create(
        builder, location, typeOf(x[1]).clone(ArrayRef<int64_t>()),
        slice(x[1], 0, dim, dim + 1)));
  return recreate("dynamic_slice", operands, list("slice_sizes", *sizes));
}

Expansion::Results Expansion::dynamicGather() {
  FailureOr<Shape> sizes = integers(x[2]);
  if (failed(sizes))
    return failure();
  return recreate("gather", {x[0], x[1]}, list("slice_sizes", *sizes));
}

Expansion::Results Expansion::dynamicConvolution() {
  FailureOr<Shape> padding = integers(x[2]);
  if (failed(padding))
    return failure();
  return recreate("convolution", {x[0], x[1]}, edges(*padding));
}

} // namespace tpuc

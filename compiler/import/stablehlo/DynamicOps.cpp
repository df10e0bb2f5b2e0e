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

Expansion::Results Expansion::withConstants(StringRef name,
                                            ArrayRef<StringRef> names) {
  Attributes attributes;
  for (auto [attribute, operand] :
       llvm::zip(names, ArrayRef(x).take_back(names.size()))) {
    FailureOr<Shape> known = integers(operand);
    if (failed(known))
      return failure();
    attributes.push_back(attribute == "padding" ? edges(*known)
                                                : list(attribute, *known));
  }
  return recreate(name, ArrayRef(x).drop_back(names.size()), attributes);
}

Expansion::Results Expansion::withConstantSizes() {
  if (isa<DynamicGatherOp>(op))
    return withConstants("gather", {"slice_sizes"});
  if (isa<DynamicConvOp>(op))
    return withConstants("convolution", {"padding"});
  return withConstants(
      "pad", {"edge_padding_low", "edge_padding_high", "interior_padding"});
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
    operands.push_back(make<ReshapeOp>(typeOf(x[1]).clone(ArrayRef<int64_t>()),
                                       slice(x[1], 0, dim, dim + 1)));
  return recreate("dynamic_slice", operands, list("slice_sizes", *sizes));
}

} // namespace tpuc

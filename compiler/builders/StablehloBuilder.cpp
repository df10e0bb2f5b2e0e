#include "compiler/builders/StablehloBuilder.h"

#include "compiler/ir/Locations.h"

namespace tpuc {

using namespace stablehlo;

StablehloBuilder::StablehloBuilder(Operation *op)
    : builder(op), location(namedLocationOf(op)) {}

Operation *StablehloBuilder::create(StringRef name, ValueRange operands,
                                    TypeRange results,
                                    ArrayRef<NamedAttribute> attributes,
                                    Region *body) {
  OperationState state(location,
                       ((name.contains('.') ? "" : "stablehlo.") + name).str(),
                       operands, results, attributes);
  IRMapping mapping;
  if (body)
    body->cloneInto(state.addRegion(), mapping);
  return builder.create(state);
}

Value StablehloBuilder::apply(StringRef name, ValueRange operands) {
  return create(name, operands, operands.back().getType())->getResult(0);
}

Value StablehloBuilder::compare(StringRef direction, Value a, Value b) {
  return make<CompareOp>(
      typeOf(a).clone(builder.getI1Type()), a, b,
      builder.getAttr<ChoiceAttr>("comparison_direction", direction), nullptr);
}

Value StablehloBuilder::full(Type type, double number) {
  Type element = getElementTypeOrSelf(type);
  Attribute value =
      isa<FloatType>(element)
          ? Attribute(builder.getFloatAttr(element, number))
          : builder.getIntegerAttr(element, static_cast<int64_t>(number));
  return make<ConstantOp>(
      type, DenseElementsAttr::get(cast<ShapedType>(type), value));
}

Value StablehloBuilder::convert(Value tensor, Type element) {
  if (getElementTypeOrSelf(tensor) == element)
    return tensor;
  return make<ConvertOp>(typeOf(tensor).clone(element), tensor);
}

Value StablehloBuilder::broadcast(Value tensor, ArrayRef<int64_t> shape,
                                  ArrayRef<int64_t> dims) {
  return make<BroadcastInDimOp>(typeOf(tensor).clone(shape), tensor, dims);
}

Value StablehloBuilder::iota(Type type, int64_t dim) {
  return make<IotaOp>(type, dim);
}

Value StablehloBuilder::reshape(Value tensor, ArrayRef<int64_t> shape) {
  if (shapeOf(tensor) == shape)
    return tensor;
  return make<ReshapeOp>(typeOf(tensor).clone(shape), tensor);
}

Value StablehloBuilder::transpose(Value tensor, ArrayRef<int64_t> order) {
  if (isIdentityPermutation(order))
    return tensor;
  return make<TransposeOp>(
      typeOf(tensor).clone(applyPermutation(shapeOf(tensor), order)), tensor,
      order);
}

void StablehloBuilder::buildCombiner(Region &body, StringRef name,
                                     Type element) {
  Type scalar = RankedTensorType::get({}, element);
  OpBuilder::InsertionGuard guard(builder);
  Block *block =
      builder.createBlock(&body, {}, {scalar, scalar}, {location, location});
  make<ReturnOp>(apply(name, block->getArguments()));
}

Value StablehloBuilder::sum(Value tensor, ArrayRef<int64_t> dims) {
  Region body;
  buildCombiner(body, "add", getElementTypeOrSelf(tensor));
  Value init = full(typeOf(tensor).clone(ArrayRef<int64_t>()), 0);
  Shape kept;
  for (auto [dim, extent] : llvm::enumerate(shapeOf(tensor)))
    if (!llvm::is_contained(dims, dim))
      kept.push_back(extent);
  return create("reduce", {tensor, init}, typeOf(tensor).clone(kept),
                list("dimensions", dims), &body)
      ->getResult(0);
}

Value StablehloBuilder::slice(Value tensor, int64_t dim, int64_t start,
                              int64_t limit) {
  Shape shape(shapeOf(tensor)), starts(shape.size()), limits = shape;
  starts[dim] = start;
  limits[dim] = limit;
  shape[dim] = limit - start;
  return make<SliceOp>(typeOf(tensor).clone(shape), tensor, starts, limits,
                       Shape(shape.size(), 1));
}

Value concatenate(StablehloBuilder &at, ValueRange tensors, int64_t dim) {
  Shape shape(shapeOf(tensors.front()));
  for (Value tensor : tensors.drop_front())
    shape[dim] += shapeOf(tensor)[dim];
  return at
      .create("concatenate", tensors, at.typeOf(tensors.front()).clone(shape),
              at.number("dimension", dim))
      ->getResult(0);
}

Value StablehloBuilder::pad(Value tensor, Value filler, int64_t dim,
                            int64_t low, int64_t high) {
  Shape shape(shapeOf(tensor)), none(shape.size()), lows = none, highs = none;
  lows[dim] = low;
  highs[dim] = high;
  shape[dim] += low + high;
  return make<PadOp>(typeOf(tensor).clone(shape), tensor, filler, lows, highs,
                     none);
}

NamedAttribute StablehloBuilder::list(StringRef name,
                                      ArrayRef<int64_t> values) {
  return {name, builder.getDenseI64ArrayAttr(values)};
}

NamedAttribute StablehloBuilder::number(StringRef name, int64_t value) {
  return {name, builder.getI64IntegerAttr(value)};
}

NamedAttribute StablehloBuilder::record(StringRef name, StringRef kind,
                                        ArrayRef<NamedAttribute> fields) {
  return {name,
          builder.getAttr<RecordAttr>(kind, builder.getDictionaryAttr(fields))};
}

NamedAttribute StablehloBuilder::edges(ArrayRef<int64_t> lowsAndHighs) {
  return {"padding", builder.getI64TensorAttr(lowsAndHighs)};
}

Indexing Indexing::of(Operation *op) {
  if (auto gather = dyn_cast<GatherOp>(op)) {
    RecordAttr numbers = gather.getDimensionNumbers();
    return {numbers.list("offset_dims"),
            numbers.list("collapsed_slice_dims"),
            numbers.list("operand_batching_dims"),
            numbers.list("start_index_map"),
            numbers.list("start_indices_batching_dims"),
            numbers.number("index_vector_dim")};
  }
  RecordAttr numbers = cast<ScatterOp>(op).getScatterDimensionNumbers();
  return {numbers.list("update_window_dims"),
          numbers.list("inserted_window_dims"),
          numbers.list("input_batching_dims"),
          numbers.list("scatter_dims_to_operand_dims"),
          numbers.list("scatter_indices_batching_dims"),
          numbers.number("index_vector_dim")};
}

Operation *findCombiner(Region &body) {
  Block &block = body.front();
  if (block.getNumArguments() != 2 || block.getOperations().size() != 2)
    return nullptr;
  Operation *op = &block.front();
  bool isAll = op->getResults() == block.back().getOperands() &&
               std::ranges::is_permutation(
                   llvm::to_vector(op->getOperands()),
                   llvm::to_vector_of<Value>(block.getArguments()));
  return isAll && isa<AddOp, MultiplyOp, MinimumOp, MaximumOp, AndOp, OrOp,
                      XorOp>(op)
             ? op
             : nullptr;
}

} // namespace tpuc

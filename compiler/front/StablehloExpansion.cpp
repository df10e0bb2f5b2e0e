#include "compiler/front/StablehloExpansion.h"

#include "compiler/Locations.h"
#include "compiler/front/ConstantFolder.h"

#include "mlir/IR/Verifier.h"

namespace tpuc {

using namespace stablehlo;
using Expansion = StablehloExpansion;

Expansion::StablehloExpansion(Operation *op, const IRMapping &lowered,
                              int64_t &randomOps)
    : op(op), x(op->getOperands()), lowered(lowered), randomOps(randomOps),
      builder(op), location(namedLocationOf(op)) {}

Expansion::Method Expansion::findMethod() {
  if (op->getName().getStringRef().starts_with("chlo.broadcast_"))
    return &Expansion::broadcasting;
  auto is = [](Method method) { return [method](auto) { return method; }; };
  return llvm::TypeSwitch<Operation *, Method>(op)
      .Case<OptimizationBarrierOp, sdy::ShardingConstraintOp, RealOp,
            chlo::ConjOp>(is(&Expansion::passThrough))
      .Case<ImagOp, PartitionIdOp, ReplicaIdOp>(is(&Expansion::zeros))
      .Case<AllGatherOp, AllReduceOp, AllToAllOp, CollectiveBroadcastOp,
            CollectivePermuteOp, CrossReplicaSumOp, ReduceScatterOp>(
          is(&Expansion::alone))
      .Case<chlo::ConstantOp, chlo::ConstantLikeOp>(is(&Expansion::constant))
      .Case<BroadcastOp>(is(&Expansion::prefixBroadcast))
      .Case<DotOp>(is(&Expansion::dot))
      .Case<chlo::RaggedDotOp>(is(&Expansion::raggedDot))
      .Case<UnaryEinsumOp>(is(&Expansion::unaryEinsum))
      .Case<TorchIndexSelectOp>(is(&Expansion::indexSelect))
      .Case<BatchNormInferenceOp, BatchNormTrainingOp, BatchNormGradOp>(
          is(&Expansion::batchNorm))
      .Case<RngOp>(is(&Expansion::random))
      .Case<GetDimensionSizeOp>(is(&Expansion::dimensionSize))
      .Case<SetDimensionSizeOp>(is(&Expansion::cutDimension))
      .Case<DynamicBroadcastInDimOp, DynamicIotaOp, DynamicReshapeOp>(
          is(&Expansion::withShape))
      .Case<DynamicPadOp>(is(&Expansion::dynamicPad))
      .Case<RealDynamicSliceOp>(is(&Expansion::dynamicSlice))
      .Case<DynamicGatherOp>(is(&Expansion::dynamicGather))
      .Case<DynamicConvOp>(is(&Expansion::dynamicConvolution))
      .Case([&](CustomCallOp call) {
        auto known = customCallMethods().find(call.getCallTargetName());
        return known == customCallMethods().end() ? &Expansion::unsupportedCall
                                                  : known->second;
      })
      .Case([&](ReduceWindowOp) {
        return isCumulative() ? &Expansion::cumulate : nullptr;
      })
      .Case([&](ReduceOp) {
        return isLongSelection() ? &Expansion::selectInStages : nullptr;
      })
      .Default(is(nullptr));
}

FailureOr<bool> Expansion::run() {
  if (promoteOperands())
    return true;
  Method method = findMethod();
  if (!method)
    return false;
  Operation *previous = op->getPrevNode();
  Results results = (this->*method)();
  if (failed(results))
    return failure();
  for (Operation *added = op->getPrevNode(); added != previous;
       added = added->getPrevNode())
    if (failed(verify(added, /*verifyRecursively=*/false)))
      return failure();
  TypeRange actual = ValueRange(*results).getTypes();
  if (failed(verifyCompatibleShapes(actual, op->getResultTypes())) ||
      !llvm::equal(actual, op->getResultTypes(), [](Type a, Type b) {
        return getElementTypeOrSelf(a) == getElementTypeOrSelf(b);
      }))
    return op->emitOpError("should give ") << actual;
  op->replaceAllUsesWith(*results);
  op->erase();
  return true;
}

/// A body may combine in a wider type than the operands have.
bool Expansion::promoteOperands() {
  if (!isa<ReduceOp, ReduceWindowOp, ScatterOp, SelectAndScatterOp>(op))
    return false;
  size_t others = isa<ScatterOp>(op) ? x.size() / 2 : x.size();
  if (isa<SelectAndScatterOp>(op))
    others = 0;
  ArrayRef<BlockArgument> arguments = op->getRegions().back().getArguments();
  bool changed = false;
  for (OpOperand &use : op->getOpOperands()) {
    if (use.getOperandNumber() == others || arguments.empty())
      continue;
    Type element = getElementTypeOrSelf(arguments.consume_front());
    if (!element.isIntOrFloat() || element == getElementTypeOrSelf(use.get()))
      continue;
    use.set(convert(use.get(), element));
    changed = true;
  }
  return changed;
}

Operation *Expansion::create(StringRef name, ValueRange operands,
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

Expansion::Results Expansion::recreate(StringRef name, ValueRange operands,
                                       ArrayRef<NamedAttribute> added,
                                       TypeRange results) {
  NamedAttrList attributes(op->getAttrDictionary());
  for (NamedAttribute attribute : added)
    attributes.set(attribute.getName(), attribute.getValue());
  return Values(create(name, operands,
                       results.empty() ? TypeRange(op->getResults()) : results,
                       attributes,
                       op->getNumRegions() > 0 ? &op->getRegion(0) : nullptr)
                    ->getResults());
}

Value Expansion::apply(StringRef name, ValueRange operands) {
  return create(name, operands, operands.back().getType())->getResult(0);
}

Value Expansion::compare(StringRef direction, Value a, Value b) {
  return CompareOp::create(
      builder, location, typeOf(a).clone(builder.getI1Type()), a, b,
      builder.getAttr<ChoiceAttr>("comparison_direction", direction), nullptr);
}

Value Expansion::full(Type type, double number) {
  Type element = getElementTypeOrSelf(type);
  Attribute value =
      isa<FloatType>(element)
          ? Attribute(builder.getFloatAttr(element, number))
          : builder.getIntegerAttr(element, static_cast<int64_t>(number));
  return ConstantOp::create(
      builder, location, type,
      DenseElementsAttr::get(cast<ShapedType>(type), value));
}

Value Expansion::convert(Value tensor, Type element) {
  if (getElementTypeOrSelf(tensor) == element)
    return tensor;
  return ConvertOp::create(builder, location, typeOf(tensor).clone(element),
                           tensor);
}

Value Expansion::broadcast(Value tensor, ArrayRef<int64_t> shape,
                           ArrayRef<int64_t> dims) {
  return BroadcastInDimOp::create(builder, location,
                                  typeOf(tensor).clone(shape), tensor, dims);
}

Value Expansion::iota(Type type, int64_t dim) {
  return IotaOp::create(builder, location, type, dim);
}

Value Expansion::sum(Value tensor, ArrayRef<int64_t> dims) {
  Shape kept;
  for (auto [dim, extent] : llvm::enumerate(shapeOf(tensor)))
    if (!llvm::is_contained(dims, dim))
      kept.push_back(extent);
  Type scalar = typeOf(tensor).clone(ArrayRef<int64_t>());
  auto reduce = ReduceOp::create(builder, location, typeOf(tensor).clone(kept),
                                 tensor, full(scalar, 0), dims);
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&reduce.getBody(), {}, {scalar, scalar},
                                    {location, location});
  ReturnOp::create(builder, location, apply("add", body->getArguments()));
  return reduce.getResult(0);
}

Value Expansion::slice(Value tensor, int64_t dim, int64_t start,
                       int64_t limit) {
  Shape shape(shapeOf(tensor)), starts(shape.size()), limits = shape;
  starts[dim] = start;
  limits[dim] = limit;
  shape[dim] = limit - start;
  return SliceOp::create(builder, location, typeOf(tensor).clone(shape), tensor,
                         starts, limits, Shape(shape.size(), 1));
}

Value Expansion::pad(Value tensor, Value filler, int64_t dim, int64_t low,
                     int64_t high) {
  Shape shape(shapeOf(tensor)), none(shape.size()), lows = none, highs = none;
  lows[dim] = low;
  highs[dim] = high;
  shape[dim] += low + high;
  return PadOp::create(builder, location, typeOf(tensor).clone(shape), tensor,
                       filler, lows, highs, none);
}

NamedAttribute Expansion::list(StringRef name, ArrayRef<int64_t> values) {
  return {name, builder.getDenseI64ArrayAttr(values)};
}

NamedAttribute Expansion::number(StringRef name, int64_t value) {
  return {name, builder.getI64IntegerAttr(value)};
}

NamedAttribute Expansion::record(StringRef name, StringRef kind,
                                 ArrayRef<NamedAttribute> fields) {
  return {name,
          builder.getAttr<RecordAttr>(kind, builder.getDictionaryAttr(fields))};
}

NamedAttribute Expansion::edges(ArrayRef<int64_t> lowsAndHighs) {
  return {"padding", builder.getI64TensorAttr(lowsAndHighs)};
}

std::optional<Shape> Expansion::findIntegers(Value operand) const {
  return ConstantFolder().integers(lowered.lookupOrDefault(operand));
}

FailureOr<Shape> Expansion::integers(Value operand) const {
  if (std::optional<Shape> known = findIntegers(operand))
    return *known;
  return op->emitOpError(
      "gives a shape that depends on data, which is not supported");
}

FailureOr<Shape> Expansion::shapeFrom(Value operand) const {
  RankedTensorType declared = typeOf(op->getResults().back());
  if (declared.hasStaticShape() && !findIntegers(operand))
    return Shape(declared.getShape());
  FailureOr<Shape> shape = integers(operand);
  if (succeeded(shape) &&
      std::ranges::any_of(*shape, [](int64_t extent) { return extent < 0; }))
    return invalid("shape");
  return shape;
}

} // namespace tpuc

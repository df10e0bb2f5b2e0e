#include "compiler/import/stablehlo/StablehloExpansion.h"

#include "compiler/analysis/ConstantFolder.h"

#include "mlir/IR/Verifier.h"

namespace tpuc {

using namespace stablehlo;
using Expansion = StablehloExpansion;

Expansion::StablehloExpansion(Operation *op, const IRMapping &lowered,
                              int64_t &randomOps)
    : StablehloBuilder(op), op(op), x(op->getOperands()), lowered(lowered),
      randomOps(randomOps) {}

Expansion::Method Expansion::findMethod() {
  if (op->getName().getStringRef().starts_with("chlo.broadcast_"))
    return &Expansion::broadcasting;
  auto is = [](Method method) { return [method](auto) { return method; }; };
  return llvm::TypeSwitch<Operation *, Method>(op)
      .Case<RealOp, chlo::ConjOp>(is(&Expansion::firstOperand))
      .Case<ImagOp>(is(&Expansion::zeros))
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
      .Case<RealDynamicSliceOp>(is(&Expansion::dynamicSlice))
      .Case<DynamicPadOp, DynamicGatherOp, DynamicConvOp>(
          is(&Expansion::withConstantSizes))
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

/// Converts the operands to the type that the op's body works in, which may be
/// wider than theirs. Returns whether it changed any.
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

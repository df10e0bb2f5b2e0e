/// The bodies of reductions, sorts, scatters and maps, on single elements.

#include "compiler/builders/GenericBuilder.h"
#include "compiler/import/stablehlo/StablehloElements.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc {
namespace {

using namespace stablehlo;
using Values = SmallVector<Value>;

bool isOneElement(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.hasStaticShape() && type.getNumElements() == 1 &&
         type.getElementType().isIntOrFloat();
}

bool standFor(ValueRange elements, ValueRange tensors) {
  return llvm::equal(elements, tensors, [](Value element, Value tensor) {
    return isOneElement(tensor) &&
           element.getType() == signlessOf(getElementTypeOrSelf(tensor));
  });
}

class RegionComputer {
public:
  RegionComputer(OpBuilder &builder, const IRMapping &lowered)
      : builder(builder), lowered(lowered) {}

  FailureOr<Values> compute(Region &region, ValueRange arguments) {
    Operation *owner = region.getParentOp();
    if (!standFor(arguments, region.getArguments()))
      return owner->emitOpError("has a body whose arguments do not match");
    elements.map(region.getArguments(), arguments);
    for (Operation &op : region.front()) {
      Scalars s(builder, op.getLoc());
      if (!llvm::all_of(op.getOperands(), isOneElement))
        return unsupported(op);
      Values operands = llvm::map_to_vector(
          op.getOperands(), [&](Value value) { return elementOf(s, value); });
      if (isa<ReturnOp>(op))
        return operands;
      FailureOr<Values> results = compute(s, op, operands);
      if (failed(results))
        return failure();
      if (!standFor(*results, op.getResults()))
        return unsupported(op);
      elements.map(op.getResults(), *results);
    }
    return owner->emitOpError("has a body that returns nothing");
  }

private:
  static LogicalResult unsupported(Operation &op) {
    return emitUnsupported(&op) << " on " << op.getOperandTypes()
                                << " in a body that works on single elements";
  }

  Value elementOf(const Scalars &s, Value value) {
    if (Value known = elements.lookupOrNull(value))
      return known;
    Value tensor = lowered.lookupOrDefault(value);
    if (TypedAttr constant = findSplat(tensor))
      return s.constant(constant);
    return s.create<tensor::ExtractOp>(
        tensor, Values(shapeOf(tensor).size(), s.index(0)));
  }

  FailureOr<Values> compute(const Scalars &s, Operation &op, Values operands) {
    if (!llvm::all_of(op.getResults(), isOneElement))
      return unsupported(op);
    if (isa<ReshapeOp, BroadcastInDimOp, TransposeOp, OptimizationBarrierOp,
            sdy::ShardingConstraintOp>(op))
      return operands;
    if (isa<IfOp, CaseOp>(op))
      return choose(s, op, operands[0]);
    if (auto loop = dyn_cast<WhileOp>(op))
      return repeat(loop, operands);
    if (auto splat = op.getAttrOfType<SplatElementsAttr>("value");
        splat && isa<ConstantOp>(op))
      return Values{s.constant(splat.bitcast(signlessOf(splat.getElementType()))
                                   .getSplatValue<TypedAttr>())};
    if (Value result = computeElement(s, &op, operands))
      return Values{result};
    return unsupported(op);
  }

  /// Computes every branch and selects a result, because vector lanes cannot
  /// branch separately.
  FailureOr<Values> choose(const Scalars &s, Operation &op, Value selector) {
    Values chosen;
    for (Region &region : llvm::reverse(op.getRegions())) {
      FailureOr<Values> results = compute(region, {});
      if (failed(results))
        return failure();
      if (!standFor(*results, op.getResults()))
        return op.emitOpError("has branches whose results do not match");
      Value isTaken = isa<IfOp>(op)
                          ? selector
                          : s.equals(selector, region.getRegionNumber());
      for (auto [result, other] : llvm::zip(*results, chosen))
        result = s.select(isTaken, result, other);
      chosen = *results;
    }
    return chosen;
  }

  FailureOr<Values> repeat(WhileOp source, ValueRange inits) {
    auto loop = scf::WhileOp::create(builder, source.getLoc(), inits.getTypes(),
                                     inits, nullptr, nullptr);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(loop.getBeforeBody());
    FailureOr<Values> test =
        compute(source.getCond(), loop.getBeforeArguments());
    builder.setInsertionPointToStart(loop.getAfterBody());
    FailureOr<Values> next =
        failed(test) ? test
                     : compute(source.getBody(), loop.getAfterArguments());
    if (failed(next))
      return failure();
    if (!standFor(*next, source.getInputs()) ||
        ValueRange(*test).getTypes() != TypeRange(builder.getI1Type()))
      return source.emitOpError("has a body whose results do not match");
    scf::YieldOp::create(builder, source.getLoc(), *next);
    builder.setInsertionPointToEnd(loop.getBeforeBody());
    scf::ConditionOp::create(builder, source.getLoc(), test->front(),
                             loop.getBeforeArguments());
    return Values(loop.getResults());
  }

  OpBuilder &builder;
  const IRMapping &lowered;
  IRMapping elements;
};

} // namespace

FailureOr<SmallVector<Value>> computeRegion(OpBuilder &builder, Region &region,
                                            const IRMapping &lowered,
                                            ValueRange arguments,
                                            TypeRange results) {
  FailureOr<Values> computed =
      RegionComputer(builder, lowered).compute(region, arguments);
  if (succeeded(computed) && ValueRange(*computed).getTypes() != results)
    return region.getParentOp()->emitOpError(
        "has a body whose results do not match");
  return computed;
}

} // namespace tpuc

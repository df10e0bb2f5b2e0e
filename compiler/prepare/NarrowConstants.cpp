#include "compiler/ir/Passes.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc {
#define GEN_PASS_DEF_NARROWCONSTANTS
#include "compiler/ir/Passes.h.inc"

namespace {

bool isDouble(Type type) { return getElementTypeOrSelf(type).isF64(); }

Attribute constantOf(Value value) {
  if (auto constant = value.getDefiningOp<stablehlo::ConstantOp>())
    return constant.getValue();
  Attribute constant;
  matchPattern(value, m_Constant(&constant));
  return constant;
}

/// Rounds a float constant to `type`. Upstream's folding does not do this,
/// because it folds only conversions that are exact.
TypedAttr rounded(Attribute constant, Type type) {
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  if (!element)
    return {};
  auto round = [&](APFloat number) {
    bool isInexact = false;
    number.convert(element.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                   &isInexact);
    return number;
  };
  if (auto scalar = dyn_cast_or_null<FloatAttr>(constant))
    return FloatAttr::get(element, round(scalar.getValue()));
  auto tensor = dyn_cast_or_null<DenseFPElementsAttr>(constant);
  if (!tensor || tensor.getType().clone(element) != type)
    return {};
  return tensor.mapValues(element, [&](const APFloat &number) {
    return round(number).bitcastToAPInt();
  });
}

void narrow(Operation *op) {
  if (op->getNumOperands() == 0 || op->getNumResults() != 1 ||
      (!isDouble(op->getOperand(0).getType()) &&
       !isDouble(op->getResult(0).getType())))
    return;
  OpBuilder builder(op);
  SmallVector<Value> results;
  if (isa<arith::TruncFOp, stablehlo::ConvertOp>(op)) {
    if (TypedAttr value =
            rounded(constantOf(op->getOperand(0)), op->getResult(0).getType()))
      results = {arith::ConstantOp::create(builder, op->getLoc(), value)};
  } else if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect())) {
    static_cast<void>(builder.tryFold(op, results));
  }
  if (results.empty())
    return;
  op->replaceAllUsesWith(results);
  op->erase();
}

struct NarrowConstants : impl::NarrowConstantsBase<NarrowConstants> {
  void runOnOperation() override {
    getOperation().walk(narrow);
    getOperation().walk([](Operation *op) {
      if (isa<arith::ConstantOp, stablehlo::ConstantOp>(op) &&
          op->use_empty() && isDouble(op->getResult(0).getType()))
        op->erase();
    });
  }
};

} // namespace
} // namespace tpuc

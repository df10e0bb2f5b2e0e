#include "compiler/builders/Scalars.h"

namespace tpuc {

Value Scalars::like(Value model, double value) const {
  if (isa<FloatType>(model.getType()))
    return constant(builder.getFloatAttr(model.getType(), value));
  return integerLike(model, static_cast<int64_t>(value));
}

Value Scalars::integerLike(Value model, int64_t value) const {
  Type type = model.getType();
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  return constant(IntegerAttr::get(
      type, APInt(width, value, /*isSigned=*/true, /*implicitTrunc=*/true)));
}

Value Scalars::valueOf(OpFoldResult size) const {
  if (std::optional<int64_t> known = getConstantIntValue(size))
    return index(*known);
  return cast<Value>(size);
}

Value Scalars::castFloat(Value value, Type type) const {
  if (value.getType() == type)
    return value;
  if (!value.getType().isF32())
    value = make<arith::ExtFOp>(builder.getF32Type(), value);
  return type.isF32() ? value : make<arith::TruncFOp>(type, value);
}

Value Scalars::addressFor(Type type, Value byteAddress) const {
  int64_t packing = packingOf(elementTypeOf(type));
  return packing == 1 ? byteAddress : mul(byteAddress, packing);
}

void Scalars::when(Value condition, function_ref<void()> body) const {
  if (matchPattern(condition, m_Zero()))
    return;
  if (matchPattern(condition, m_One()))
    return body();
  auto branch = scf::IfOp::create(builder, location, condition);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  body();
}

void Scalars::repeat(Value count, int64_t most, int64_t step,
                     function_ref<void(Value)> body) const {
  if (most <= step)
    return body(index(0));
  auto loop =
      scf::ForOp::create(builder, location, index(0), count, index(step));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(loop.getBody());
  body(loop.getInductionVar());
}

} // namespace tpuc

#include "compiler/import/stablehlo/StablehloElements.h"

#include "compiler/ir/Stablehlo.h"

namespace tpuc {
namespace {

/// The op that computes an element, for each class of type; "" if there is
/// none.
struct DirectLowering {
  StringRef source, real, signedInteger, unsignedInteger, boolean;
};

// clang-format off
constexpr DirectLowering directLowerings[] = {
  {"add", "arith.addf", "arith.addi", "arith.addi", "arith.ori"},
  {"subtract", "arith.subf", "arith.subi", "arith.subi", ""},
  {"multiply", "arith.mulf", "arith.muli", "arith.muli", "arith.andi"},
  {"divide", "arith.divf", "arith.divsi", "arith.divui", ""},
  {"remainder", "arith.remf", "arith.remsi", "arith.remui", ""},
  {"maximum", "arith.maximumf", "arith.maxsi", "arith.maxui", "arith.ori"},
  {"minimum", "arith.minimumf", "arith.minsi", "arith.minui", "arith.andi"},
  {"and", "", "arith.andi", "arith.andi", "arith.andi"},
  {"or", "", "arith.ori", "arith.ori", "arith.ori"},
  {"xor", "", "arith.xori", "arith.xori", "arith.xori"},
  {"shift_left", "", "arith.shli", "arith.shli", ""},
  {"shift_right_arithmetic", "", "arith.shrsi", "arith.shrsi", ""},
  {"shift_right_logical", "", "arith.shrui", "arith.shrui", ""},
  {"popcnt", "", "math.ctpop", "math.ctpop", ""},
  {"count_leading_zeros", "", "math.ctlz", "math.ctlz", ""},
  {"power", "math.powf", "math.ipowi", "", ""},
  {"abs", "math.absf", "math.absi", "", ""},
  {"negate", "arith.negf"},
  {"atan", "math.atan"},
  {"atan2", "math.atan2"},
  {"cbrt", "math.cbrt"},
  {"ceil", "math.ceil"},
  {"cosine", "math.cos"},
  {"erf", "math.erf"},
  {"erfc", "math.erfc"},
  {"exponential", "math.exp"},
  {"exponential_minus_one", "math.expm1"},
  {"floor", "math.floor"},
  {"log", "math.log"},
  {"log_plus_one", "math.log1p"},
  {"round_nearest_afz", "math.round"},
  {"round_nearest_even", "math.roundeven"},
  {"rsqrt", "math.rsqrt"},
  {"sine", "math.sin"},
  {"sqrt", "math.sqrt"},
  {"tan", "math.tan"},
  {"tanh", "math.tanh"},
};
// clang-format on

/// `type` is an element type that still has its sign.
Value computeDirectly(const Scalars &s, StringRef name, Type type,
                      ValueRange operands) {
  const auto *row =
      llvm::find_if(directLowerings,
                    [&](const DirectLowering &r) { return r.source == name; });
  if (row == std::end(directLowerings))
    return {};
  StringRef target =
      type.isUnsignedInteger() ? row->unsignedInteger : row->signedInteger;
  if (isa<FloatType>(type))
    target = row->real;
  else if (type.isInteger(1))
    target = row->boolean;
  if (target.empty())
    return {};
  return s.builder
      .create(s.location, s.builder.getStringAttr(target), operands,
              operands[0].getType())
      ->getResult(0);
}

/// Maps floats to integers that order as IEEE's totalOrder does.
Value orderedBits(const Scalars &s, Value real) {
  unsigned width = real.getType().getIntOrFloatBitWidth();
  Value bits = bitsOf(s, real);
  Value flipped =
      s.make<arith::XOrIOp>(bits, s.integerLike(bits, llvm::maxIntN(width)));
  return s.select(s.less(bits, s.like(bits, 0)), flipped, bits);
}

Value compare(const Scalars &s, stablehlo::CompareOp op, Type type, Value a,
              Value b) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  struct Row {
    StringRef direction;
    F real;
    I signedInteger, unsignedInteger;
  };
  constexpr Row rows[] = {
      {"EQ", F::OEQ, I::eq, I::eq},   {"NE", F::UNE, I::ne, I::ne},
      {"LT", F::OLT, I::slt, I::ult}, {"LE", F::OLE, I::sle, I::ule},
      {"GT", F::OGT, I::sgt, I::ugt}, {"GE", F::OGE, I::sge, I::uge}};
  const Row *row = llvm::find_if(rows, [&](const Row &r) {
    return r.direction == op.getComparisonDirection().getValue();
  });
  if (row == std::end(rows))
    return {};
  if (!isa<FloatType>(type)) {
    bool isUnsigned = type.isUnsignedInteger() || type.isInteger(1);
    return s.make<arith::CmpIOp>(
        isUnsigned ? row->unsignedInteger : row->signedInteger, a, b);
  }
  stablehlo::ChoiceAttr kind = op.getCompareTypeAttr();
  if (kind && kind.getValue() == "TOTALORDER")
    return s.make<arith::CmpIOp>(row->signedInteger, orderedBits(s, a),
                                 orderedBits(s, b));
  return s.make<arith::CmpFOp>(row->real, a, b);
}

Value sign(const Scalars &s, Type type, Value x) {
  if (type.isUnsignedInteger())
    return s.make<arith::MinUIOp>(x, s.like(x, 1));
  if (!isa<FloatType>(type))
    return s.min(s.max(x, -1), 1);
  // Zeros keep their sign, and NaN stays.
  Value isSigned =
      s.make<arith::CmpFOp>(arith::CmpFPredicate::ONE, x, s.like(x, 0));
  return s.select(isSigned, s.make<math::CopySignOp>(s.like(x, 1), x), x);
}

Value logistic(const Scalars &s, Value x) {
  Type narrow = x.getType();
  x = convertElement(s, x, narrow, s.builder.getF32Type());
  Value one = s.like(x, 1);
  Value result = s.make<arith::DivFOp>(
      one, s.make<arith::AddFOp>(
               one, s.make<math::ExpOp>(s.make<arith::NegFOp>(x))));
  return convertElement(s, result, x.getType(), narrow);
}

/// CHLO's functions that take more than one op.
Value computeRealFunction(const Scalars &s, Operation *op,
                          ValueRange operands) {
  Value x = operands.front();
  if (isa<chlo::NextAfterOp>(op))
    return nextAfter(s, x, operands.back());
  if (isa<chlo::IsInfOp, chlo::IsPosInfOp, chlo::IsNegInfOp>(op))
    return s.make<arith::CmpFOp>(
        arith::CmpFPredicate::OEQ,
        isa<chlo::IsInfOp>(op) ? s.make<math::AbsFOp>(x) : x,
        s.like(x, isa<chlo::IsNegInfOp>(op) ? -HUGE_VAL : HUGE_VAL));
  return computeSpecialFunction(s, op->getName().stripDialect(), operands);
}

/// math.ipowi would read the top bit of an unsigned exponent as a sign. So this
/// uses half the exponent, and squares the result.
Value unsignedPower(const Scalars &s, Value base, Value exponent) {
  Value one = s.like(base, 1);
  Value root =
      s.make<math::IPowIOp>(base, s.make<arith::ShRUIOp>(exponent, one));
  return s.mul(s.mul(root, root),
               s.select(s.equals(s.both(exponent, one), 0), one, base));
}

} // namespace

Type signlessOf(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return tensor.clone(signlessOf(tensor.getElementType()));
  if (auto integer = dyn_cast<IntegerType>(type))
    return IntegerType::get(type.getContext(), integer.getWidth());
  return type;
}

bool hasUnsignedElements(Value value) {
  return getElementTypeOrSelf(value).isUnsignedInteger();
}

Value convertElement(const Scalars &s, Value value, Type from, Type to) {
  Type target = signlessOf(to);
  if (value.getType() == target)
    return value;
  bool fromUnsigned = from.isUnsignedInteger() || from.isInteger(1);
  unsigned fromWidth = from.getIntOrFloatBitWidth();
  unsigned toWidth = to.getIntOrFloatBitWidth();
  if (!isa<FloatType>(from)) {
    if (to.isInteger(1))
      return s.differs(value, s.like(value, 0));
    if (isa<FloatType>(to))
      return fromUnsigned ? s.make<arith::UIToFPOp>(target, value)
                          : s.make<arith::SIToFPOp>(target, value);
    if (toWidth < fromWidth)
      return s.make<arith::TruncIOp>(target, value);
    return fromUnsigned ? s.make<arith::ExtUIOp>(target, value)
                        : s.make<arith::ExtSIOp>(target, value);
  }
  if (to.isInteger(1))
    return s.make<arith::CmpFOp>(arith::CmpFPredicate::UNE, value,
                                 s.like(value, 0));
  if (!isa<FloatType>(to))
    return to.isUnsignedInteger() ? s.make<arith::FPToUIOp>(target, value)
                                  : s.make<arith::FPToSIOp>(target, value);
  return s.castFloat(value, target);
}

Value isGreater(const Scalars &s, Type type, Value a, Value b) {
  if (isa<FloatType>(type))
    return s.less(orderedBits(s, b), orderedBits(s, a));
  if (type.isUnsignedInteger() || type.isInteger(1))
    return s.make<arith::CmpIOp>(arith::CmpIPredicate::ugt, a, b);
  return s.less(b, a);
}

Value computeElement(const Scalars &s, Operation *op, ValueRange operands) {
  using namespace stablehlo;
  if (operands.empty() || op->getNumResults() != 1)
    return {};
  Type type = getElementTypeOrSelf(op->getOperands().back());
  Type resultType = getElementTypeOrSelf(op->getResult(0));
  Value x = operands.back();
  for (Value operand : operands.drop_front(isa<SelectOp>(op) ? 1 : 0))
    if (operand.getType() != x.getType())
      return {};
  bool real = isa<FloatType>(type);
  auto direct = [&](StringRef name, ValueRange inputs) {
    return computeDirectly(s, name, type, inputs);
  };

  if (isa<ConvertOp>(op))
    return convertElement(s, x, type, resultType);
  if (isa<BitcastConvertOp>(op))
    return type.getIntOrFloatBitWidth() == resultType.getIntOrFloatBitWidth()
               ? s.make<arith::BitcastOp>(signlessOf(resultType), x)
               : Value();
  if (auto comparison = dyn_cast<CompareOp>(op))
    return compare(s, comparison, type, operands[0], x);
  if (isa<SelectOp>(op))
    return s.select(operands[0], operands[1], x);
  if (isa<ClampOp>(op))
    return direct("minimum", {direct("maximum", operands.take_front(2)), x});
  if (isa<chlo::SquareOp>(op))
    return direct("multiply", {x, x});
  if (type.isUnsignedInteger() && isa<AbsOp, PowerOp>(op))
    return isa<AbsOp>(op) ? x : unsignedPower(s, operands[0], x);
  if (isa<chlo::MulhiOp>(op) && !real)
    return multiplyHigh(s, operands[0], x, !type.isUnsignedInteger());
  if (isa<SignOp>(op))
    return sign(s, type, x);
  if (isa<NegateOp>(op) && !real)
    return s.sub(s.like(x, 0), x);
  if (isa<NotOp>(op) && !real)
    return s.make<arith::XOrIOp>(x, s.like(x, -1));
  if (isa<LogisticOp>(op) && real)
    return logistic(s, x);
  if (isa<IsFiniteOp>(op) && real)
    return s.make<math::IsFiniteOp>(x);
  if (auto reduce = dyn_cast<ReducePrecisionOp>(op))
    return reducePrecision(s, x, reduce.getExponentBits(),
                           reduce.getMantissaBits());
  if (!isa<StablehloDialect, chlo::ChloDialect>(op->getDialect()))
    return {};
  if (Value result = direct(op->getName().stripDialect(), operands))
    return result;
  return real ? computeRealFunction(s, op, operands) : Value();
}

} // namespace tpuc

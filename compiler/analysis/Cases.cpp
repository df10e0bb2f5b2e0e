#include "compiler/analysis/Cases.h"

#include "compiler/analysis/ConstantFolder.h"
#include "compiler/analysis/IntegerRanges.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {

using enum Fact::Kind;

static constexpr size_t maxCases = 24;
/// Integers stay below this, so that no arithmetic on their bounds overflows.
static constexpr int64_t maxMagnitude = int64_t{1} << 40;
static constexpr double infinity = std::numeric_limits<double>::infinity();

static bool isMinusInfinity(const Fact &fact) {
  return fact.kind == Real && fact.real == -infinity;
}

static bool isMasked(const Fact &fact) {
  return fact.kind == Masked || (fact.kind == Real && isMaskValue(fact.real));
}

static bool isOrdinary(const Fact &fact) {
  return fact.kind == Score || fact.kind == Whole || fact.kind == Zero ||
         (fact.kind == Real && std::abs(fact.real) < 0x1p13);
}

Fact Fact::ofScore(const Linear &value, const IndexSpace &space) {
  auto [least, most] = space.boundsOf(value);
  return {Score, 0, static_cast<double>(std::max(-least, most))};
}

/// The greatest magnitude of the part of a score that follows from indices.
static double biasOf(const Fact &fact) {
  return fact.kind == Score ? fact.real : 0;
}

Fact Fact::of(Attribute constant) {
  if (auto number = dyn_cast_or_null<FloatAttr>(constant))
    return number.getValue().isNaN() ? Fact()
                                     : ofReal(number.getValueAsDouble());
  auto number = dyn_cast_or_null<IntegerAttr>(constant);
  if (!number)
    return {};
  int64_t value = number.getType().isInteger(1)
                      ? !number.getValue().isZero()
                      : number.getValue().getSExtValue();
  return value > -maxMagnitude && value < maxMagnitude ? ofInteger(value)
                                                       : Fact();
}

Fact Fact::ofWhole(const Linear &value, Type type, const IndexSpace &space) {
  auto [least, most] = space.boundsOf(value);
  unsigned digits = std::min(cast<FloatType>(type).getFPMantissaWidth(), 24U);
  if (std::max(-least, most) > int64_t{1} << digits)
    return ofScore(value, space);
  // A float zero has a sign, which the integer does not tell.
  if (value == 0)
    return {Zero};
  return value.isConstant() ? ofReal(static_cast<double>(value.constant))
                            : Fact{Whole, value};
}

/// The value of a float that is known to be a whole number of ordinary size.
static std::optional<Linear> wholeNumberOf(const Fact &fact) {
  if (fact.kind == Whole)
    return fact.integer;
  if (fact.kind == Real && std::abs(fact.real) <= 0x1p20 &&
      fact.real == std::trunc(fact.real))
    return Linear(static_cast<int64_t>(fact.real));
  return std::nullopt;
}

TypedAttr Fact::asConstant(Type type) const {
  if (kind == Real)
    return FloatAttr::get(type, real);
  if (kind != Integer || !integer.isConstant())
    return {};
  return IntegerAttr::get(type, APInt(widthOf(type), integer.constant,
                                      /*isSigned=*/true,
                                      /*implicitTrunc=*/true));
}

bool Fact::isZero() const {
  return kind == Zero || (kind == Real && real == 0) ||
         (kind == Integer && integer == 0);
}

bool Fact::vanishes() const { return kind == Below || isMinusInfinity(*this); }

Cases CaseRules::simplified(const Cases &cases) {
  Cases distinct;
  for (const Case &next : cases)
    if (!llvm::is_contained(distinct, next))
      distinct.push_back(next);
  if (distinct.empty() || distinct.size() > maxCases)
    return always({});
  return llvm::all_equal(llvm::map_range(distinct, std::mem_fn(&Case::fact)))
             ? always(distinct[0].fact)
             : distinct;
}

void CaseRules::appendWithin(Cases &all, const IndexSet &set,
                             const Cases &cases, bool isCertain) const {
  for (const Case &next : cases)
    if (std::optional<IndexSet> where = space.intersect(set, next.where))
      all.push_back({*where, next.fact, isCertain && next.isCertain});
}

/// Applies the rule to each combination of the operands' cases that can occur.
Cases CaseRules::combine(ArrayRef<Cases> operands, Rule rule) const {
  Cases all;
  SmallVector<Fact> facts(operands.size());
  auto visit = [&](auto &self, size_t number, const IndexSet &set,
                   bool isCertain) -> void {
    if (number == operands.size())
      return appendWithin(all, set, rule(facts), isCertain);
    for (const Case &next : operands[number]) {
      if (std::optional<IndexSet> where = space.intersect(set, next.where)) {
        facts[number] = next.fact;
        self(self, number + 1, *where, isCertain && next.isCertain);
      }
    }
  };
  visit(visit, 0, {}, true);
  return simplified(all);
}

/// One fact where `bound` is not negative, and another where it is.
Cases CaseRules::choose(const Linear &bound, Fact holds, Fact fails) const {
  Cases both;
  appendWithin(both, {}, {{{bound}, holds}, {{Linear(-1) - bound}, fails}});
  return both;
}

/// For 64 bits, negative numbers only become larger than all others. That keeps
/// their order, and no result can hold them.
Cases CaseRules::asUnsigned(const Cases &cases, Type type) const {
  int64_t wrap =
      widthOf(type) < 64 ? int64_t{1} << widthOf(type) : 4 * maxMagnitude;
  return combine(cases, [&](ArrayRef<Fact> x) {
    return x[0].kind == Integer ? choose(x[0].integer, x[0],
                                         Fact::ofInteger(x[0].integer + wrap))
                                : always(x[0]);
  });
}

/// Folds an op whose operands are all constants, or gives null.
static Attribute fold(Operation *op, ArrayRef<Fact> facts) {
  ConstantFolder folder;
  for (auto [operand, fact] : llvm::zip(op->getOperands(), facts)) {
    TypedAttr constant = fact.asConstant(operand.getType());
    if (!constant)
      return {};
    folder.assume(operand, constant);
  }
  // MLIR does not fold a conversion that rounds.
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return facts[0].asConstant(op->getResult(0).getType());
  return folder.scalar(op->getResult(0));
}

Cases CaseRules::apply(Operation *op, ArrayRef<Cases> operands) {
  if (Attribute constant; matchPattern(op, m_Constant(&constant)))
    return always(Fact::of(constant));
  if (isa<kernel::CheckedOp>(op))
    return operands[0];
  if (op->getNumRegions() > 0 || operands.empty() || operands.size() > 3)
    return always({});

  auto compare = dyn_cast<arith::CmpIOp>(op);
  SmallVector<Cases> read(operands);
  if (isa<arith::ExtUIOp, arith::IndexCastUIOp>(op) ||
      (compare && compare.getPredicate() >= arith::CmpIPredicate::ult))
    for (Cases &cases : read)
      cases = asUnsigned(cases, op->getOperand(0).getType());
  return combine(read,
                 [&](ArrayRef<Fact> facts) { return applyToFacts(op, facts); });
}

Cases CaseRules::applyToFacts(Operation *op, ArrayRef<Fact> facts) {
  const Fact &a = facts.front(), &b = facts.back();
  if (isa<arith::SelectOp>(op)) {
    if (a.kind == Integer)
      return always(facts[a.isZero() ? 2 : 1]);
    if (facts[1] == b)
      return always(b);
    return {{{}, facts[1], false}, {{}, b, false}};
  }
  Type type = op->getResult(0).getType(), from = op->getOperand(0).getType();
  bool areIntegers = a.kind == Integer && b.kind == Integer;
  if (areIntegers && !from.isInteger(1))
    if (Cases cases = applyToIntegers(op, a.integer, b.integer); !cases.empty())
      return cases;
  if (Attribute constant = fold(op, facts))
    return always(Fact::of(constant));
  if (isa<arith::UIToFPOp>(op) && from.isInteger(1))
    return {{{}, Fact::ofReal(1), false}, {{}, Fact::ofReal(0), false}};
  if (isa<arith::SIToFPOp>(op) && a.kind == Integer && !from.isInteger(1))
    return always(Fact::ofWhole(a.integer, type, space));
  if (auto x = wholeNumberOf(a), y = wholeNumberOf(b);
      x && y && (a.kind == Whole || b.kind == Whole) &&
      (isa<arith::CmpFOp>(op) || (isOrdinary(a) && isOrdinary(b))))
    if (Cases cases = applyToWholes(op, *x, *y); !cases.empty())
      return cases;
  auto asScore = [&](const Fact &fact) {
    return fact.kind == Whole ? Fact::ofScore(fact.integer, space) : fact;
  };
  if (isa<FloatType>(type))
    return always(applyToFloats(op, asScore(a), asScore(b)));

  // One operand can decide a logical op alone.
  for (const Fact &fact : facts)
    if ((isa<arith::AndIOp, arith::MulIOp>(op) && fact.isZero()) ||
        (isa<arith::OrIOp>(op) && type.isInteger(1) &&
         fact == Fact::ofInteger(1)))
      return always(fact);
  return always({});
}

Cases CaseRules::compare(arith::CmpIPredicate predicate, const Linear &a,
                         const Linear &b) const {
  Fact yes = Fact::ofInteger(1), no = Fact::ofInteger(0);
  using enum arith::CmpIPredicate;
  switch (predicate) {
  case sge:
  case uge:
    return choose(a - b, yes, no);
  case slt:
  case ult:
    return choose(a - b, no, yes);
  case sle:
  case ule:
    return choose(b - a, yes, no);
  case sgt:
  case ugt:
    return choose(b - a, no, yes);
  case ne:
    std::swap(yes, no);
    break;
  case eq:
    break;
  }
  return {{{a - b, b - a}, yes}, {{a - b - 1}, no}, {{b - a - 1}, no}};
}

/// For floats that are whole numbers, as positions that a model counts in
/// floats are. Returns no cases for an op that is not linear.
Cases CaseRules::applyToWholes(Operation *op, const Linear &a,
                               const Linear &b) {
  if (auto comparison = dyn_cast<arith::CmpFOp>(op)) {
    using enum arith::CmpFPredicate;
    using OfIntegers = arith::CmpIPredicate;
    for (auto [ordered, unordered, predicate] :
         {std::tuple(OEQ, UEQ, OfIntegers::eq),
          std::tuple(ONE, UNE, OfIntegers::ne),
          std::tuple(OGE, UGE, OfIntegers::sge),
          std::tuple(OGT, UGT, OfIntegers::sgt),
          std::tuple(OLE, ULE, OfIntegers::sle),
          std::tuple(OLT, ULT, OfIntegers::slt)})
      if (llvm::is_contained({ordered, unordered}, comparison.getPredicate()))
        return compare(predicate, a, b);
    return {};
  }
  Type type = op->getResult(0).getType();
  if (isa<arith::FPToSIOp>(op) && widthOf(type) >= 32)
    return always(Fact::ofInteger(a));
  auto rounded = [&](const Linear &value) {
    return always(Fact::ofWhole(value, type, space));
  };
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return rounded(a);
  if (isa<arith::AddFOp>(op))
    return rounded(a + b);
  if (isa<arith::SubFOp>(op))
    return rounded(a - b);
  if (isa<arith::MulFOp>(op) && (a.isConstant() || b.isConstant()))
    return rounded(a.isConstant() ? b * a.constant : a * b.constant);
  return {};
}

/// Returns no cases for an op that is not linear, or that might overflow.
Cases CaseRules::applyToIntegers(Operation *op, const Linear &a,
                                 const Linear &b) {
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return compare(comparison.getPredicate(), a, b);

  Type type = op->getResult(0).getType();
  if (!type.isIntOrIndex() || type.isInteger(1))
    return {};
  auto magnitudeOf = [&](const Linear &value) {
    IndexSpace::Interval bounds = space.boundsOf(value);
    return static_cast<double>(std::max(-bounds.least, bounds.most));
  };
  double limit = std::min(std::ldexp(1, static_cast<int>(widthOf(type)) - 1),
                          static_cast<double>(maxMagnitude));
  auto exactly = [&](const Linear &value) {
    return magnitudeOf(value) < limit ? always(Fact::ofInteger(value))
                                      : Cases();
  };
  if (isa<arith::AddIOp>(op))
    return exactly(a + b);
  if (isa<arith::SubIOp>(op))
    return exactly(a - b);
  if (isa<arith::MulIOp>(op) && (a.isConstant() || b.isConstant()) &&
      magnitudeOf(a) * magnitudeOf(b) < limit)
    return exactly(a.isConstant() ? b * a.constant : a * b.constant);
  if (isa<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp, arith::IndexCastOp,
          arith::IndexCastUIOp>(op))
    return exactly(a);
  // Every kind of division rounds down if nothing is negative.
  if (b.isConstant() && b.constant > 0 && space.boundsOf(a).least >= 0) {
    if (isa<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp>(op))
      return exactly(space.divide(a, b.constant));
    if (isa<arith::RemSIOp, arith::RemUIOp>(op))
      return exactly(a - space.divide(a, b.constant) * b.constant);
    if (isa<arith::ShRSIOp, arith::ShRUIOp>(op) &&
        b.constant < std::min(widthOf(type), 32U))
      return exactly(space.divide(a, int64_t{1} << b.constant));
  }
  if (isa<arith::MaxSIOp>(op))
    return choose(a - b, Fact::ofInteger(a), Fact::ofInteger(b));
  if (isa<arith::MinSIOp>(op))
    return choose(b - a, Fact::ofInteger(a), Fact::ofInteger(b));
  if (isa<math::AbsIOp>(op) && magnitudeOf(a) < limit)
    return choose(a, Fact::ofInteger(a), Fact::ofInteger(a * -1));
  return {};
}

static Fact add(const Fact &a, const Fact &b) {
  if (a.isZero() && b.isZero())
    return {Zero};
  for (auto [x, y] : {std::tie(a, b), std::tie(b, a)}) {
    if (isMinusInfinity(x))
      return x;
    if (isMasked(x) && (isOrdinary(y) || isMasked(y)) && !isMinusInfinity(y))
      return biasOf(y) < -usableMaskShare * x.real ? Fact{Masked, 0, x.real}
                                                   : Fact();
  }
  return isOrdinary(a) && isOrdinary(b) ? Fact{Score, 0, biasOf(a) + biasOf(b)}
                                        : Fact();
}

/// For a factor, or a divisor's reciprocal, that is a constant.
static Fact scale(const Fact &fact, double factor) {
  if (fact.kind == Masked && isMaskValue(fact.real * factor))
    return {Masked, 0, fact.real * factor};
  if (fact.kind == Below && factor >= 1)
    return fact;
  // A large factor may turn a difference into a mask. A power of two is rather
  // the one with which `hoist-scales` restores the scores of quantized keys.
  bool isMild =
      isOrdinary(Fact::ofReal(factor)) ||
      (factor == std::exp2(std::logb(factor)) && !isMaskValue(-factor));
  return isOrdinary(fact) && isMild
             ? Fact{Score, 0, biasOf(fact) * std::abs(factor)}
             : Fact();
}

Fact CaseRules::subtract(const Fact &a, const Fact &b) {
  if (isMinusInfinity(a))
    return a;
  if (isMasked(a) && b.kind == Peak) {
    limits.least = std::max(limits.least, usableMaskShare * a.real);
    if (a.kind == Masked)
      limits.most = std::min(limits.most, -usableMaskShare * a.real);
    return {Below};
  }
  if (b.kind == Real)
    return add(a, Fact::ofReal(-b.real));
  return isOrdinary(b) ? add(a, b) : Fact();
}

Cases CaseRules::subtract(const Cases &minuend, const Cases &subtrahend) {
  return combine({minuend, subtrahend}, [&](ArrayRef<Fact> x) {
    return always(subtract(x[0], x[1]));
  });
}

Fact CaseRules::applyToFloats(Operation *op, const Fact &a, const Fact &b) {
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return a;
  if (isa<arith::AddFOp>(op))
    return add(a, b);
  if (isa<arith::SubFOp>(op))
    return subtract(a, b);
  if (isa<arith::MulFOp, arith::DivFOp>(op)) {
    bool divides = isa<arith::DivFOp>(op);
    if (a.isZero() || (b.isZero() && !divides))
      return {!divides && (isMinusInfinity(a) || isMinusInfinity(b)) ? Unknown
                                                                     : Zero};
    if (b.kind == Real)
      return scale(a, divides ? 1 / b.real : b.real);
    if (a.kind == Real && !divides)
      return scale(b, a.real);
    // A tensor that multiplies scores holds scales. One that is added to them
    // may hold a mask.
    bool isScaled =
        (a.kind == Score && (b.kind == Score || b.kind == Unknown)) ||
        (a.kind == Unknown && b.kind == Score && !divides);
    // A bias of positions has no bound once data scales it.
    return isScaled ? Fact{Score, 0, biasOf(a) + biasOf(b) > 0 ? infinity : 0}
                    : Fact();
  }
  if (isa<arith::NegFOp>(op) && isOrdinary(a))
    return {a.isZero() ? Zero : Score, 0, biasOf(a)};
  if (isa<arith::MaximumFOp>(op) && (a.kind == Peak || b.kind == Peak))
    return {Peak};
  if (isa<math::ExpOp>(op) && a.vanishes())
    return {Zero};
  if (isa<math::TanhOp>(op) || (isa<arith::SIToFPOp>(op) && a.kind == Integer))
    return {Score};
  return {};
}

} // namespace tpuc

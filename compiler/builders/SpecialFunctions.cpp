#include "compiler/builders/SpecialFunctions.h"

#include "compiler/builders/Real.h"

#include <numbers>

namespace tpuc {
namespace {

using Predicate = Real::Predicate;
using std::numbers::pi;
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

/// The constant term comes first.
Real polynomial(Real x, ArrayRef<double> coefficients) {
  Real sum = x.like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = sum * x + coefficient;
  return sum;
}

Real otherLeg(Real x) { return ((-x + 1) * (x + 1)).sqrt(); }
Real asin(Real x) { return x.apply<math::Atan2Op>(otherLeg(x)); }
Real acos(Real x) { return otherLeg(x).apply<math::Atan2Op>(x); }
Real atanh(Real x) { return (x.log1p() - (-x).log1p()) * 0.5; }

/// Both inverses are log(2x) long before x squared overflows.
Real unlessHuge(Real x, Real result) {
  return result.unless(x.is(Predicate::OGT, 1e9), x.log() + std::numbers::ln2);
}

Real asinh(Real x) {
  Real a = x.abs();
  return unlessHuge(a, (a + a * a / ((a * a + 1).sqrt() + 1)).log1p())
      .withSignOf(x);
}

Real acosh(Real x) {
  return unlessHuge(x, (x - 1 + (x - 1).sqrt() * (x + 1).sqrt()).log1p());
}

/// Half of exp(|x|), which is finite a little longer than the whole.
Real halfExp(Real x) {
  Real root = (x.abs() * 0.5).exp();
  return root * 0.5 * root;
}

Real cosh(Real x) {
  Real half = halfExp(x);
  return half + half.inverse() * 0.25;
}

Real sinh(Real x) {
  Real half = halfExp(x), rise = x.abs().apply<math::ExpM1Op>();
  return (half - half.inverse() * 0.25)
      .unless(x.abs().isBelow(1), (rise + rise / (rise + 1)) * 0.5)
      .withSignOf(x);
}

/// Gamma's functions are reflected to z >= 1/2, and shifted up from there to
/// where Stirling's series is exact in f32.
constexpr int gammaShift = 4;

Real reflected(Real x) { return x.unless(x.isBelow(0.5), -x + 1); }
/// pi x, less the nearest multiple of pi.
Real angleOf(Real x) { return (x - x.apply<math::RoundEvenOp>()) * pi; }

Real lgamma(Real x) {
  Real z = reflected(x), product = z;
  for (int i = 1; i < gammaShift; ++i)
    product = product * (z + i);
  Value isSmall = z.isBelow(gammaShift);
  Real w = z.unless(isSmall, z + gammaShift), r = w.inverse();
  Real result = (w - 0.5) * (w.log() - 1) + (std::log(2 * pi) - 1) / 2 +
                r * polynomial(r * r, {1. / 12, -1. / 360, 1. / 1260});
  // The difference would leave a rounding error at the roots, 1 and 2.
  result = result.unless(isSmall, result - product.log())
               .unless((z - 1.5).abs().is(Predicate::OEQ, 0.5), x.like(0));
  Real mirrored =
      -angleOf(x).apply<math::SinOp>().abs().log() + std::log(pi) - result;
  return result.unless(x.isBelow(0.5), mirrored)
      .unless(x.abs().is(Predicate::OEQ, infinity), x.like(infinity));
}

Real digamma(Real x) {
  Real z = reflected(x), w = z + gammaShift, r = w.inverse();
  Real result =
      w.log() - r * 0.5 -
      r * r * polynomial(r * r, {1. / 12, -1. / 120, 1. / 252, -1. / 240});
  for (int i = 0; i < gammaShift; ++i)
    result = result - (z + i).inverse();
  Real angle = angleOf(x);
  Real mirrored = (result - angle.apply<math::TanOp>().inverse() * pi)
                      .unless(angle.is(Predicate::OEQ, 0), x.like(notANumber));
  return result.unless(x.isBelow(0.5), mirrored);
}

/// Winitzki's approximation, good to 0.2%, and two iterations of Halley's
/// method.
Real erfInverse(Real x) {
  constexpr double shape = 0.147;
  Real a = x.abs(), logarithm = ((-a + 1) * (a + 1)).log();
  Real t = logarithm * 0.5 + 2 / (pi * shape);
  Real y = ((t * t - logarithm * (1 / shape)).sqrt() - t).abs().sqrt();
  y = y.unless(a.isBelow(0.1), a * (std::sqrt(pi) / 2));
  for (int i = 0; i < 2; ++i) {
    Real excess = (-a + 1 - y.apply<math::ErfcOp>())
                      .unless(a.isBelow(0.5), y.apply<math::ErfOp>() - a);
    Real change = excess * (y * y).exp() * (std::sqrt(pi) / 2);
    y = y - change / (y * change + 1);
  }
  return y.unless(a.is(Predicate::OEQ, 1), x.like(infinity)).withSignOf(x);
}

/// The power series below 9, and the asymptotic one from there.
Real besselI1e(Real x) {
  SmallVector<double> near = {1}, far = {1};
  for (int k = 1; k < 18; ++k)
    near.push_back(near.back() / (k * (k + 1)));
  for (int k = 1; k < 9; ++k)
    far.push_back(far.back() * ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k));
  Real a = x.abs(), r = a.inverse();
  return (polynomial(r, far) * (r * (0.5 / pi)).sqrt())
      .unless(a.isBelow(9),
              polynomial(a * a * 0.25, near) * a * 0.5 * (-a).exp())
      .withSignOf(x);
}

Value isWhole(Real x) {
  return (x - x.apply<math::FloorOp>()).is(Predicate::OEQ, 0);
}

/// Hurwitz's zeta: ten terms, and Euler and Maclaurin's formula for the rest.
Real zetaOfPositive(Real x, Real q) {
  constexpr int terms = 10;
  // B(2k) / (2k)!
  constexpr double bernoulli[] = {1. / 12,       -1. / 720,
                                  1. / 30240,    -1. / 1209600,
                                  1. / 47900160, -691. / 1307674368000};
  Real sum = x.like(0);
  for (int k = 0; k < terms; ++k)
    sum = sum + (q + k).apply<math::PowFOp>(-x);
  Real a = q + terms, r = a.inverse(), series = x.like(0);
  for (int k = std::size(bernoulli); k > 0; --k)
    series =
        series * (x + (2 * k - 1)) * r * (x + 2 * k) * r + bernoulli[k - 1];
  Real last = a.apply<math::PowFOp>(-x);
  return sum + (last * (a / (x - 1) + 0.5 + series * x * r))
                   .unless(last.is(Predicate::OEQ, 0), last);
}

/// The negative terms of the series are those of two others, mirrored.
Real zeta(Real x, Real q) {
  const Scalars &s = *x.s;
  Value isPositive = q.is(Predicate::OGT, 0), isEven = isWhole(x * 0.5);
  Real fraction = q - q.apply<math::FloorOp>();
  Real sum = zetaOfPositive(x, fraction.unless(isPositive, q));
  Real gap = q.apply<math::CeilOp>() - q;
  Real mirrored = zetaOfPositive(x, gap) - zetaOfPositive(x, -q + 1);
  Real nan = x.like(notANumber), pole = x.like(infinity);
  Real atNegative =
      nan.unless(isWhole(x), sum + (-mirrored).unless(isEven, mirrored))
          .unless(isWhole(q), nan.unless(isEven, pole));
  return atNegative.unless(isPositive, sum)
      .unless(s.either(x.isBelow(1), x.is(Predicate::UNO, 0)), nan)
      .unless(x.is(Predicate::OEQ, 1), pole);
}

Real polygamma(Real n, Real x) {
  Real size = lgamma(n + 1).exp() * zeta(n + 1, x);
  Real result = size.unless(isWhole(n * 0.5), -size)
                    .unless(n.is(Predicate::OEQ, 0), digamma(x));
  return x.like(notANumber)
      .unless(x.s->both(isWhole(n), n.is(Predicate::OGE, 0)), result);
}

} // namespace

Value bitsOf(const Scalars &s, Value real) {
  return s.make<arith::BitcastOp>(
      s.builder.getIntegerType(real.getType().getIntOrFloatBitWidth()), real);
}

Value joinBits(const Scalars &s, ValueRange pieces, Type wide) {
  Type type = s.builder.getIntegerType(wide.getIntOrFloatBitWidth());
  int64_t width = pieces[0].getType().getIntOrFloatBitWidth();
  Value bits = s.constant(s.builder.getZeroAttr(type));
  for (int64_t i = 0; i < std::ssize(pieces); ++i) {
    Value piece = s.make<arith::ExtUIOp>(type, bitsOf(s, pieces[i]));
    bits = s.either(
        s.make<arith::ShLIOp>(piece, s.integerLike(bits, i * width)), bits);
  }
  return s.make<arith::BitcastOp>(wide, bits);
}

Value pieceOfBits(const Scalars &s, Value whole, size_t iterDim, Type narrow) {
  Type wide = s.builder.getIntegerType(whole.getType().getIntOrFloatBitWidth());
  unsigned width = narrow.getIntOrFloatBitWidth();
  Value number =
      s.make<arith::IndexCastOp>(wide, s.create<linalg::IndexOp>(iterDim));
  Value bits = s.make<arith::ShRUIOp>(bitsOf(s, whole), s.mul(number, width));
  return s.make<arith::BitcastOp>(
      narrow, s.make<arith::TruncIOp>(s.builder.getIntegerType(width), bits));
}

Value computeSpecialFunction(const Scalars &s, StringRef name,
                             ValueRange operands) {
  static const llvm::StringMap<Real (*)(Real)> unary = {
      {"acos", acos},     {"acosh", acosh},     {"asin", asin},
      {"asinh", asinh},   {"atanh", atanh},     {"bessel_i1e", besselI1e},
      {"cosh", cosh},     {"digamma", digamma}, {"erf_inv", erfInverse},
      {"lgamma", lgamma}, {"sinh", sinh}};
  static const llvm::StringMap<Real (*)(Real, Real)> binary = {
      {"polygamma", polygamma}, {"zeta", zeta}};
  if (!unary.contains(name) && !binary.contains(name))
    return {};
  Type type = operands[0].getType(), wide = s.builder.getF32Type();
  if (type.getIntOrFloatBitWidth() > 32)
    return {};
  auto real = [&](Value x) { return Real{&s, s.castFloat(x, wide)}; };
  Real result = unary.contains(name)
                    ? unary.at(name)(real(operands[0]))
                    : binary.at(name)(real(operands[0]), real(operands[1]));
  return s.castFloat(result.value, type);
}

Value multiplyHigh(const Scalars &s, Value a, Value b, bool isSigned) {
  Type type = a.getType();
  int64_t width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  auto above = [&](Value x, int64_t bits) {
    return s.make<arith::ShRUIOp>(x, s.integerLike(x, bits));
  };
  if (width < 64) {
    auto widened = [&](Value x) {
      Type wide = s.builder.getIntegerType(width <= 16 ? 32 : 64);
      return isSigned ? s.make<arith::ExtSIOp>(wide, x)
                      : s.make<arith::ExtUIOp>(wide, x);
    };
    return s.make<arith::TruncIOp>(type,
                                   above(s.mul(widened(a), widened(b)), width));
  }
  auto low = [&](Value x) { return s.both(x, s.integerLike(x, UINT32_MAX)); };
  Value first =
      s.add(s.mul(above(a, 32), low(b)), above(s.mul(low(a), low(b)), 32));
  Value second = s.add(s.mul(low(a), above(b, 32)), low(first));
  Value high = s.add(s.mul(above(a, 32), above(b, 32)),
                     s.add(above(first, 32), above(second, 32)));
  if (!isSigned)
    return high;
  return s.sub(high, s.add(s.mul(above(a, 63), b), s.mul(above(b, 63), a)));
}

SmallVector<Value> expandArithmetic(const Scalars &s, Operation *op) {
  if (!isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
      op->getNumOperands() == 0)
    return {};
  Value x = op->getOperand(0), y = op->getOperands().back();
  if (Value special =
          computeSpecialFunction(s, op->getName().stripDialect(), x))
    return {special};
  if (isa<math::SincosOp>(op))
    return {s.make<math::SinOp>(x), s.make<math::CosOp>(x)};
  if (isa<math::ClampFOp>(op))
    return {s.make<arith::MaximumFOp>(s.make<arith::MinimumFOp>(x, y),
                                      op->getOperand(1))};
  if (isa<math::IsNormalOp>(op)) {
    APFloat least = APFloat::getSmallestNormalized(
        cast<FloatType>(x.getType()).getFloatSemantics());
    return {
        s.both(s.make<math::IsFiniteOp>(x),
               Real{&s, x}.abs().is(Predicate::OGE, least.convertToDouble()))};
  }
  if (isa<math::CountTrailingZerosOp>(op))
    return {s.make<math::CtPopOp>(
        s.both(s.add(x, -1), s.make<arith::XOrIOp>(x, s.like(x, -1))))};
  if (isa<arith::CeilDivUIOp>(op))
    return {s.select(s.equals(x, 0), x,
                     s.add(s.make<arith::DivUIOp>(s.add(x, -1), y), 1))};
  if (isa<arith::AddUIExtendedOp>(op))
    return {s.add(x, y),
            s.make<arith::CmpIOp>(arith::CmpIPredicate::ult, s.add(x, y), x)};
  if (isa<arith::MulSIExtendedOp, arith::MulUIExtendedOp>(op))
    return {s.mul(x, y),
            multiplyHigh(s, x, y, isa<arith::MulSIExtendedOp>(op))};
  return {};
}

Value nextAfter(const Scalars &s, Value from, Value toward) {
  auto holds = [&](Predicate predicate, Value a, Value b) {
    return s.make<arith::CmpFOp>(predicate, a, b);
  };
  auto asReal = [&](Value bits) {
    return Real{&s, s.make<arith::BitcastOp>(from.getType(), bits)};
  };
  Real x = {&s, from}, y = {&s, toward};
  Value bits = bitsOf(s, from);
  Value grows =
      s.make<arith::XOrIOp>(holds(Predicate::OLT, from, toward), x.isBelow(0));
  return asReal(s.select(grows, s.add(bits, 1), s.add(bits, -1)))
      .unless(x.is(Predicate::OEQ, 0),
              asReal(s.integerLike(bits, 1)).withSignOf(y))
      .unless(holds(Predicate::OEQ, from, toward), y)
      .unless(holds(Predicate::UNO, from, toward), x.like(notANumber))
      .value;
}

Value reducePrecision(const Scalars &s, Value x, int64_t exponentBits,
                      int64_t mantissaBits) {
  auto type = cast<FloatType>(x.getType());
  int64_t ownMantissa = type.getFPMantissaWidth() - 1;
  int64_t ownExponent = type.getWidth() - 1 - ownMantissa;
  Real original = {&s, x}, result = original;
  if (int64_t dropped = ownMantissa - mantissaBits; dropped > 0) {
    Value bits = bitsOf(s, x);
    int64_t unit = int64_t{1} << dropped;
    Value isOdd =
        s.both(s.make<arith::ShRUIOp>(bits, s.integerLike(bits, dropped)),
               s.integerLike(bits, 1));
    bits = s.add(s.add(bits, isOdd), unit / 2 - 1);
    result.value = s.make<arith::BitcastOp>(
        type, s.both(bits, s.integerLike(bits, -unit)));
  }
  // The narrower format has no subnormals.
  if (exponentBits < ownExponent) {
    int most = (1 << (exponentBits - 1)) - 1;
    Real size = result.abs();
    result = size.unless(size.is(Predicate::OGE, std::ldexp(2, most)),
                         size.like(infinity))
                 .unless(size.isBelow(std::ldexp(2, -most)), size.like(0))
                 .withSignOf(original);
  }
  return result.unless(original.is(Predicate::UNO, 0), original).value;
}

} // namespace tpuc

/// Functions of complex numbers, in terms of real ones. Branch cuts are those
/// of C and NumPy, and the sign of a zero says on which side of a cut a number
/// lies. The inverse functions use the formulas of Kahan's "Branch Cuts for
/// Complex Elementary Functions".

#include "compiler/import/complex/ComplexFunctions.h"

namespace tpuc {
namespace {

using Complex = ComplexTensor;

Value both(RealTensor x, Value a, Value b) {
  return x.builder->apply("and", {a, b});
}
Value either(RealTensor x, Value a, Value b) {
  return x.builder->apply("or", {a, b});
}
Value isZero(Complex z) {
  return both(z.real, z.real.is("EQ", 0), z.imag.is("EQ", 0));
}
Complex timesI(Complex z) { return {-z.imag, z.real}; }
Complex overI(Complex z) { return {z.imag, -z.real}; }

/// The magnitude is `large * sqrt(1 + ratio^2)`.
struct Proportions {
  RealTensor large, small, ratio;

  explicit Proportions(Complex z)
      : large(z.real.abs().apply("maximum", z.imag.abs())),
        small(z.real.abs().apply("minimum", z.imag.abs())),
        ratio((small / large).unless(small.is("EQ", large), large.like(1))) {}
};

/// Smith's method, which scales by the larger part of the divisor.
Complex divide(Complex a, Complex b) {
  Value isSteep = b.real.abs().is("LT", b.imag.abs());
  a = a.unless(isSteep, overI(a));
  b = b.unless(isSteep, overI(b));
  RealTensor ratio = (b.imag / b.real).unless(b.imag.is("EQ", 0), b.imag);
  RealTensor scale = b.real + b.imag * ratio;
  return {(a.real + a.imag * ratio) / scale, (a.imag - a.real * ratio) / scale};
}

/// `size * factor`, where a factor of zero wins over an infinite size.
RealTensor scaled(RealTensor size, RealTensor factor) {
  return (size * factor).unless(factor.is("EQ", 0), factor);
}

/// The exponential of the real part alone may overflow where the result does
/// not, so large ones are applied in two halves.
Complex exponential(Complex z) {
  Value isLarge = z.real.is("GT", 80);
  RealTensor size = z.real.unless(isLarge, z.real * 0.5).apply("exponential");
  RealTensor again = size.like(1).unless(isLarge, size);
  return {size * z.imag.apply("cosine") * again,
          scaled(again, scaled(size, z.imag.apply("sine")))};
}

Complex exponentialMinusOne(Complex z) {
  RealTensor half = (z.imag * 0.5).apply("sine");
  RealTensor grown = z.real.apply("exponential_minus_one");
  return {grown * z.imag.apply("cosine") - half * half * 2,
          scaled(z.real.apply("exponential"), z.imag.apply("sine"))};
}

Complex logarithm(Complex z) {
  auto [large, small, ratio] = Proportions(z);
  RealTensor far =
      large.apply("log") + (ratio * ratio).apply("log_plus_one") * 0.5;
  // Near the unit circle, the two terms above would cancel.
  RealTensor near =
      ((large + -1) * (large + 1) + small * small).apply("log_plus_one") * 0.5;
  return {far.unless(both(large, large.is("GT", 0.5), large.is("LT", 2)), near),
          z.imag.apply("atan2", z.real)};
}

Complex logarithmOfOnePlus(Complex z) {
  Complex far = logarithm(z + 1);
  RealTensor near =
      (z.real * (z.real + 2) + z.imag * z.imag).apply("log_plus_one") * 0.5;
  return {far.real.unless(Proportions(z).large.is("LT", 0.5), near), far.imag};
}

Complex squareRoot(Complex z) {
  RealTensor root = (z.real.abs() * 0.5 + magnitudeOf(z) * 0.5).apply("sqrt");
  RealTensor other = (z.imag.abs() / (root * 2))
                         .unless(root.is("EQ", 0), root)
                         .unless(z.imag.abs().is("EQ", HUGE_VAL), root);
  Value isLeft = z.real.is("LT", 0);
  return {root.unless(isLeft, other),
          other.unless(isLeft, root).withSignOf(z.imag)};
}

Complex power(Complex base, Complex exponent) {
  Value vanishes = both(base.real, isZero(base), exponent.real.is("GT", 0));
  return exponential(exponent * logarithm(base))
      .unless(vanishes, base.like(0))
      .unless(isZero(exponent), base.like(1));
}

Complex hyperbolicSine(Complex z) {
  return {z.real.apply("chlo.sinh") * z.imag.apply("cosine"),
          scaled(z.real.apply("chlo.cosh"), z.imag.apply("sine"))};
}

Complex hyperbolicCosine(Complex z) {
  return {z.real.apply("chlo.cosh") * z.imag.apply("cosine"),
          scaled(z.real.apply("chlo.sinh"), z.imag.apply("sine"))};
}

/// By the addition theorem, which no large real part can overflow.
Complex hyperbolicTangent(Complex z) {
  RealTensor t = z.real.apply("tanh"), u = z.imag.apply("tan");
  RealTensor cosh = z.real.apply("chlo.cosh"), scale = t * t * u * u + 1;
  return {t * (u * u + 1) / scale, u / cosh / cosh / scale};
}

Complex oneMinus(Complex z) { return -z + 1; }

Complex arcSine(Complex z) {
  Complex a = squareRoot(oneMinus(z)), b = squareRoot(z + 1);
  return {z.real.apply("atan2", (a * b).real),
          (a.conjugate() * b).imag.apply("chlo.asinh")};
}

Complex arcCosine(Complex z) {
  Complex a = squareRoot(oneMinus(z)), b = squareRoot(z + 1);
  return {a.real.apply("atan2", b.real) * 2,
          (b.conjugate() * a).imag.apply("chlo.asinh")};
}

Complex areaCosine(Complex z) {
  Complex a = squareRoot(z + -1), b = squareRoot(z + 1);
  return {(a.conjugate() * b).real.apply("chlo.asinh"),
          a.imag.apply("atan2", b.real) * 2};
}

Complex areaTangent(Complex z) {
  return (logarithmOfOnePlus(z) - logarithmOfOnePlus(-z)) * z.real.like(0.5);
}

Complex reciprocal(Complex z) { return divide(z.like(1), z); }

Complex sign(Complex z) {
  RealTensor size = magnitudeOf(z);
  return Complex{z.real / size, z.imag / size}.unless(isZero(z), z);
}

Complex arcTangentOfRatio(Complex y, Complex x) {
  return overI(logarithm(divide(x + timesI(y), squareRoot(x * x + y * y))));
}

} // namespace

RealTensor magnitudeOf(Complex z) {
  auto [large, small, ratio] = Proportions(z);
  Value isInfinite = either(large, z.real.abs().is("EQ", HUGE_VAL),
                            z.imag.abs().is("EQ", HUGE_VAL));
  return (large * (ratio * ratio + 1).apply("sqrt"))
      .unless(isInfinite, large.like(HUGE_VAL));
}

Value compareComplex(StringRef direction, Complex a, Complex b) {
  return a.real.builder->apply("select", {a.real.is("EQ", b.real),
                                          a.imag.is(direction, b.imag),
                                          a.real.is(direction, b.real)});
}

std::optional<Complex> applyComplex(StringRef name,
                                    ArrayRef<Complex> operands) {
  // clang-format off
  static const llvm::StringMap<Complex (*)(Complex)> unary = {
    {"acos", arcCosine},
    {"acosh", areaCosine},
    {"asin", arcSine},
    {"asinh", [](Complex z) { return overI(arcSine(timesI(z))); }},
    {"atan", [](Complex z) { return overI(areaTangent(timesI(z))); }},
    {"atanh", areaTangent},
    {"conj", [](Complex z) { return z.conjugate(); }},
    {"cosh", hyperbolicCosine},
    {"cosine", [](Complex z) { return hyperbolicCosine(timesI(z)); }},
    {"exponential", exponential},
    {"exponential_minus_one", exponentialMinusOne},
    {"log", logarithm},
    {"log_plus_one", logarithmOfOnePlus},
    {"logistic", [](Complex z) { return reciprocal(exponential(-z) + 1); }},
    {"negate", [](Complex z) { return -z; }},
    {"rsqrt", [](Complex z) { return reciprocal(squareRoot(z)); }},
    {"sign", sign},
    {"sine", [](Complex z) { return overI(hyperbolicSine(timesI(z))); }},
    {"sinh", hyperbolicSine},
    {"sqrt", squareRoot},
    {"square", [](Complex z) { return z * z; }},
    {"tan", [](Complex z) { return overI(hyperbolicTangent(timesI(z))); }},
    {"tanh", hyperbolicTangent},
  };
  static const llvm::StringMap<Complex (*)(Complex, Complex)> binary = {
    {"add", [](Complex a, Complex b) { return a + b; }},
    {"atan2", arcTangentOfRatio},
    {"divide", divide},
    {"maximum", [](Complex a, Complex b) { return a.unless(compareComplex("LT", a, b), b); }},
    {"minimum", [](Complex a, Complex b) { return a.unless(compareComplex("GT", a, b), b); }},
    {"multiply", [](Complex a, Complex b) { return a * b; }},
    {"power", power},
    {"subtract", [](Complex a, Complex b) { return a - b; }},
  };
  // clang-format on
  if (auto function = unary.lookup(name); function && operands.size() == 1)
    return function(operands[0]);
  if (auto function = binary.lookup(name); function && operands.size() == 2)
    return function(operands[0], operands[1]);
  return std::nullopt;
}

} // namespace tpuc

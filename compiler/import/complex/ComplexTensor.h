#pragma once

/// Tensors of StableHLO that formulas can be written with.

#include "compiler/builders/StablehloBuilder.h"

namespace tpuc {

/// A tensor of f32.
struct RealTensor {
  StablehloBuilder *builder = nullptr;
  Value value;

  RealTensor like(double number) const {
    return {builder, builder->full(value.getType(), number)};
  }
  /// `name` is that of an elementwise op.
  template <typename... Others>
  RealTensor apply(StringRef name, Others... others) const {
    return {builder, builder->apply(name, {value, others.value...})};
  }
  Value is(StringRef direction, RealTensor other) const {
    return builder->compare(direction, value, other.value);
  }
  Value is(StringRef direction, double number) const {
    return is(direction, like(number));
  }
  /// This, or `other` where the condition holds.
  RealTensor unless(Value condition, RealTensor other) const {
    return {builder, builder->apply("select", {condition, other.value, value})};
  }
  RealTensor abs() const { return apply("abs"); }
  /// For a tensor that is not negative. The sign of a zero counts too.
  RealTensor withSignOf(RealTensor x) const {
    return unless(x.is("LT", 0), -*this)
        .unless((like(1) / x).is("LT", 0), -*this);
  }

  RealTensor operator-() const { return apply("negate"); }
  RealTensor operator+(RealTensor x) const { return apply("add", x); }
  RealTensor operator-(RealTensor x) const { return apply("subtract", x); }
  RealTensor operator*(RealTensor x) const { return apply("multiply", x); }
  RealTensor operator/(RealTensor x) const { return apply("divide", x); }
  RealTensor operator+(double x) const { return *this + like(x); }
  RealTensor operator*(double x) const { return *this * like(x); }
};

struct ComplexTensor {
  RealTensor real, imag;

  ComplexTensor like(double number) const {
    return {real.like(number), real.like(0)};
  }
  ComplexTensor unless(Value condition, ComplexTensor other) const {
    return {real.unless(condition, other.real),
            imag.unless(condition, other.imag)};
  }
  ComplexTensor conjugate() const { return {real, -imag}; }

  ComplexTensor operator-() const { return {-real, -imag}; }
  ComplexTensor operator+(ComplexTensor z) const {
    return {real + z.real, imag + z.imag};
  }
  ComplexTensor operator-(ComplexTensor z) const {
    return {real - z.real, imag - z.imag};
  }
  ComplexTensor operator*(ComplexTensor z) const {
    return {real * z.real - imag * z.imag, real * z.imag + imag * z.real};
  }
  ComplexTensor operator*(RealTensor x) const { return {real * x, imag * x}; }
  ComplexTensor operator+(double x) const { return {real + x, imag}; }
};

} // namespace tpuc

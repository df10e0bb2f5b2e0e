#pragma once

#include "compiler/builders/Scalars.h"

namespace tpuc {

/// A float of the IR that formulas can be written with.
struct Real {
  using Predicate = arith::CmpFPredicate;

  const Scalars *s;
  Value value;

  Real like(double number) const { return {s, s->like(value, number)}; }
  template <typename Op, typename... Reals>
  Real apply(Reals... others) const {
    return {s, s->make<Op>(value, others.value...)};
  }
  Value is(Predicate predicate, double number) const {
    return s->make<arith::CmpFOp>(predicate, value, like(number).value);
  }
  Value isBelow(double number) const { return is(Predicate::OLT, number); }
  /// This, or `other` where the condition holds.
  Real unless(Value condition, Real other) const {
    return {s, s->select(condition, other.value, value)};
  }

  Real abs() const { return apply<math::AbsFOp>(); }
  Real exp() const { return apply<math::ExpOp>(); }
  Real log() const { return apply<math::LogOp>(); }
  Real log1p() const { return apply<math::Log1pOp>(); }
  Real sqrt() const { return apply<math::SqrtOp>(); }
  Real withSignOf(Real x) const { return apply<math::CopySignOp>(x); }

  Real operator-() const { return apply<arith::NegFOp>(); }
  Real operator+(Real x) const { return apply<arith::AddFOp>(x); }
  Real operator-(Real x) const { return apply<arith::SubFOp>(x); }
  Real operator*(Real x) const { return apply<arith::MulFOp>(x); }
  Real operator/(Real x) const { return apply<arith::DivFOp>(x); }
  Real operator+(double x) const { return *this + like(x); }
  Real operator-(double x) const { return *this - like(x); }
  Real operator*(double x) const { return *this * like(x); }
  Real inverse() const { return like(1) / *this; }
};

} // namespace tpuc

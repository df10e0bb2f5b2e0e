#pragma once

/// What is known of a scalar, case by case, as a function of some indices.
///
/// For `exp(select(k <= q, score, -inf) - peak)` there are two cases: where
/// `q - k >= 0` nothing is known, and where `k - q - 1 >= 0` it is zero. This
/// file has the rules for single ops, and Tracer.h follows them through a
/// graph.
///
/// The rules make the two assumptions that skipping masked blocks rests on.
/// Zero times an unknown value is zero, though that would be NaN for an
/// infinity or a NaN. And scores are small beside a finite mask value such as
/// -1e9; `ScoreLimits` says how small.

#include "compiler/analysis/IndexSets.h"

namespace tpuc {

struct Fact {
  enum class Kind {
    Unknown,
    Integer, ///< It is `integer`. A boolean is 0 or 1.
    Real,    ///< It is `real`.
    Whole,   ///< It is a float that equals `integer`, which is no constant.
    Score,  ///< It is a float of ordinary size, plus at most `real` either way.
    Masked, ///< It is a score plus `real`, which is a mask value.
    Peak,   ///< It is the maximum of a row that has an ordinary score.
    Below,  ///< It is a masked score less such a maximum.
    Zero,   ///< It is zero times something.
  };

  Kind kind = Kind::Unknown;
  Linear integer;
  double real = 0;

  static Fact ofInteger(Linear value) { return {Kind::Integer, value}; }
  static Fact ofReal(double value) { return {Kind::Real, 0, value}; }
  static Fact of(Attribute constant);
  /// The fact that a float of `type` is the nearest to `value`.
  static Fact ofWhole(const Linear &value, Type type, const IndexSpace &space);
  static Fact ofScore(const Linear &value, const IndexSpace &space);
  /// The exact value as a constant of `type`, or null.
  TypedAttr asConstant(Type type) const;

  bool isZero() const;
  /// Whether its exponential is zero.
  bool vanishes() const;
  bool operator==(const Fact &) const = default;
};

struct Case {
  IndexSet where;
  Fact fact;
  /// If false, data decides between this case and others that overlap it.
  bool isCertain = true;

  bool operator==(const Case &) const = default;
};

/// Every point lies in at least one case whose fact holds there.
using Cases = SmallVector<Case, 0>;

/// The maximum of a row's scores must lie strictly between these, or else the
/// row's masked scores may not vanish beside it.
struct ScoreLimits {
  double least = -std::numeric_limits<double>::infinity();
  double most = std::numeric_limits<double>::infinity();
};

/// Whether a number is so low that it can only be meant as a mask. Scores of
/// that size would have no digits left for their exponentials. The lowest f16
/// counts too, since that type has nothing lower.
inline bool isMaskValue(double number) {
  return number <= -0x1p25 || number == -65504;
}

/// A mask value leaves a gap to the scores, and this share of it may be used up
/// from either side.
constexpr double usableMaskShare = 0.49;

/// The message of the fault if the scores use up more.
constexpr StringLiteral scoresBeyondMask =
    "attention has scores as large as its mask value, so the masked blocks "
    "that it skipped might count; mask with -inf, or compile with "
    "--no-block-skipping";

class CaseRules {
public:
  /// One case, which holds everywhere.
  static Cases always(Fact fact) { return {{{}, std::move(fact)}}; }

  /// The cases of the one result of an op in a generic's body.
  Cases apply(Operation *op, ArrayRef<Cases> operands);
  /// The cases of `minuend - subtrahend`, for floats.
  Cases subtract(const Cases &minuend, const Cases &subtrahend);
  /// Appends to `all` the parts of `cases` that lie within `set`.
  void appendWithin(Cases &all, const IndexSet &set, const Cases &cases,
                    bool isCertain = true) const;
  /// Merges equal cases, and forgets everything if too many remain.
  static Cases simplified(const Cases &cases);

  IndexSpace space;
  /// What the rules have relied on so far.
  ScoreLimits limits;

private:
  using Rule = function_ref<Cases(ArrayRef<Fact>)>;

  Cases combine(ArrayRef<Cases> operands, Rule rule) const;
  Cases choose(const Linear &bound, Fact holds, Fact fails) const;
  Cases asUnsigned(const Cases &cases, Type type) const;
  Cases applyToFacts(Operation *op, ArrayRef<Fact> facts);
  Cases applyToIntegers(Operation *op, const Linear &a, const Linear &b);
  Cases applyToWholes(Operation *op, const Linear &a, const Linear &b);
  Cases compare(arith::CmpIPredicate predicate, const Linear &a,
                const Linear &b) const;
  Fact applyToFloats(Operation *op, const Fact &a, const Fact &b);
  Fact subtract(const Fact &a, const Fact &b);
};

} // namespace tpuc

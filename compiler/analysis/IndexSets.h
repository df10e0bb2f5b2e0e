#pragma once

/// Sets of indices that linear inequalities describe, such as the elements that
/// a causal mask lets through. The tests here are cheap and cautious: they may
/// fail to see that a set is empty, but never drop one that is not.

#include "compiler/ir/Machine.h"

namespace tpuc {

/// A constant, plus a multiple of each of some numbered variables.
class Linear {
public:
  Linear(int64_t constant = 0) : constant(constant) {}
  static Linear variable(size_t number);

  int64_t coefficientOf(size_t variable) const {
    return variable < factors.size() ? factors[variable] : 0;
  }
  /// By variable. Those beyond its end are zero.
  ArrayRef<int64_t> coefficients() const { return factors; }
  bool isConstant() const { return factors.empty(); }
  Linear without(size_t variable) const {
    return *this - Linear::variable(variable) * coefficientOf(variable);
  }

  Linear operator+(const Linear &other) const;
  Linear operator*(int64_t factor) const;
  Linear operator-(const Linear &other) const { return *this + other * -1; }
  bool operator==(const Linear &) const = default;
  bool operator<(const Linear &other) const {
    return std::tie(constant, factors) <
           std::tie(other.constant, other.factors);
  }

  int64_t constant;

private:
  Shape factors;
};

/// The points at which none of these is negative.
using IndexSet = SmallVector<Linear, 0>;

/// Some variables, each of which runs over an interval. A variable may stand
/// for a quotient of earlier ones, as in the mask `q / 64 >= k / 64`.
class IndexSpace {
public:
  struct Interval {
    int64_t least, most;
  };

  /// The variable is the dividend, which is never negative, over the divisor,
  /// rounded down.
  struct Quotient {
    size_t variable;
    Linear dividend;
    int64_t divisor;
  };

  /// Returns the new variable's number.
  size_t addVariable(Interval interval);
  /// Rounds down, and adds a variable if it must. The divisor is positive.
  Linear divide(const Linear &dividend, int64_t divisor);
  /// Returns null for a variable that is no quotient.
  const Quotient *findQuotient(size_t variable) const;
  /// Whether `value` has the variable, if only inside a quotient.
  bool dependsOn(const Linear &value, size_t variable) const;
  /// A bound that holds at the same points, and has the variable in no
  /// quotient: `q / 64 >= k / 64` becomes `64 * (q / 64) + 63 >= k` for `k`.
  /// Returns nothing for a bound such as `k % 2 >= 1`.
  std::optional<Linear> isolate(Linear bound, size_t variable);
  Interval boundsOf(const Linear &value) const;

  /// Whether `bound` is not negative anywhere in `set`.
  bool implies(const IndexSet &set, const Linear &bound) const;
  /// Returns nothing if the intersection is empty. Equal sets that come from
  /// here compare equal, whatever the order of their bounds was.
  std::optional<IndexSet> intersect(IndexSet set, const IndexSet &other) const;
  /// The points outside all of `sets`, as disjoint sets.
  SmallVector<IndexSet> complement(ArrayRef<IndexSet> sets) const;
  /// The points at which some value of `variable` lies in `set`. Returns
  /// nothing if there are none, or if a bound has a multiple of the variable or
  /// cannot isolate it.
  std::optional<IndexSet> project(IndexSet set, size_t variable);
  /// Drops each set that another contains.
  void dropContained(SmallVector<IndexSet> &sets) const;

  /// The index in `shape` of the element that has this row-major `position`.
  /// Fails if that index is not linear. The outermost index is not checked
  /// against its extent.
  std::optional<SmallVector<Linear>> delinearize(Linear position,
                                                 ArrayRef<int64_t> shape) const;

private:
  SmallVector<Interval> intervals;
  SmallVector<Quotient, 0> quotients;
};

} // namespace tpuc

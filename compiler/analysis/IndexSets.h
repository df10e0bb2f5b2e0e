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

/// Some variables, each of which runs over an interval.
class IndexSpace {
public:
  struct Interval {
    int64_t least, most;
  };

  /// Returns the new variable's number.
  size_t addVariable(Interval interval);
  Interval boundsOf(const Linear &value) const;

  /// Whether `bound` is not negative anywhere in `set`.
  bool implies(const IndexSet &set, const Linear &bound) const;
  /// Returns nothing if the intersection is empty. Equal sets that come from
  /// here compare equal, whatever the order of their bounds was.
  std::optional<IndexSet> intersect(IndexSet set, const IndexSet &other) const;
  /// The points outside all of `sets`, as disjoint sets.
  SmallVector<IndexSet> complement(ArrayRef<IndexSet> sets) const;
  /// The points at which some value of `variable` lies in `set`. Returns
  /// nothing if there are none, or if a bound has a multiple of the variable.
  std::optional<IndexSet> project(IndexSet set, size_t variable) const;
  /// Drops each set that another contains.
  void dropContained(SmallVector<IndexSet> &sets) const;

  /// The index in `shape` of the element that has this row-major `position`.
  /// Fails if that index is not linear. The outermost index is not checked
  /// against its extent.
  std::optional<SmallVector<Linear>> delinearize(Linear position,
                                                 ArrayRef<int64_t> shape) const;

private:
  SmallVector<Interval> intervals;
};

} // namespace tpuc

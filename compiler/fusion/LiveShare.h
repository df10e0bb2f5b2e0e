#pragma once

#include "compiler/fusion/Blocking.h"

namespace tpuc {

/// What is left of a group's work along its live dimension under a blocking, as
/// means over the rows of the grid. The defaults are for skipping nothing.
struct LiveShare {
  /// The steps of a row, as a share of those that cover the whole dimension.
  double steps = 1;
  /// The shares of a full block that a step loads, and that it computes.
  double loaded = 1, computed = 1;
  /// The share of what is computed that needs no mask.
  double plain = 0;
  /// What the scalar unit spends on spans in each step.
  double scalarCycles = 0;
};

/// The vector unit's ALU slots that a member spends on its mask.
int64_t maskSlotsOf(const Target &target, const Group &group,
                    linalg::GenericOp member);

/// Estimates shares from the spans of some of the grid's rows. Symbols are
/// taken to be spread evenly over the live dimension, and now and then to be
/// unknown.
class LiveShares {
public:
  explicit LiveShares(const Group &group) : group(group) {}

  LiveShare of(const Blocking &blocking) const;

private:
  LiveShare estimate(const Blocking &blocking) const;

  const Group &group;
  mutable std::map<Shape, LiveShare> known;
};

} // namespace tpuc

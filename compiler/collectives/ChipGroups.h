#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Chips of a group that lie evenly along one axis of the pod.
struct Leg {
  int axis = 0;
  int64_t step = 1; ///< The hops from one to the next.
  int64_t size = 1;
  /// How much their ranks in the group differ.
  int64_t rankStride = 1;
  /// A step from the last leads around the axis to the first.
  bool isClosed = false;
  /// And over a link of its own, so that both directions are free.
  bool isRing = false;

  /// In links. A leg with longer steps shares them with other groups.
  double capacity() const {
    return (isRing ? 2.0 : 1.0) / static_cast<double>(step);
  }
};

/// All chips of a pod, in groups that each run a collective of their own.
struct ChipGroups {
  ChipGroups(const Topology &topology, ArrayRef<int64_t> members, int64_t size);

  /// The groups that lie along one of `legs`.
  ChipGroups along(const Leg &leg) const;

  Topology topology;
  /// Group after group, each by rank.
  SmallVector<int64_t> members;
  int64_t size;
  /// What all groups are products of; empty if they are not that regular.
  SmallVector<Leg> legs;
};

} // namespace tpuc

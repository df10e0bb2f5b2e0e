#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// One dimension of a group of chips: a row of evenly spaced chips along one
/// axis of the pod. A group of all the chips in a 2x4 pod has two legs, of
/// sizes 4 and 2. A group of every second chip along an axis has one leg, whose
/// spacing is 2.
struct Leg {
  int axis = 0;
  int64_t spacing = 1; ///< The hops between two neighbours.
  int64_t size = 1;
  /// The difference between the ranks, in the group, of two neighbours.
  int64_t rankStride = 1;
  /// The leg spans its whole axis, so going on from its last chip leads to its
  /// first.
  bool isClosed = false;
  /// The leg is closed, and the axis has a wraparound link. So data can circle
  /// in both directions at once.
  bool isRing = false;

  /// The leg's bandwidth, in links. If its chips are not adjacent, it shares
  /// each link with the groups that lie between them.
  double capacity() const {
    return (isRing ? 2.0 : 1.0) / static_cast<double>(spacing);
  }
};

/// A division of all chips of a pod into groups of equal size. Each group runs
/// a collective among its own members.
struct ChipGroups {
  ChipGroups(const Topology &topology, ArrayRef<int64_t> members, int64_t size);

  /// Divides each group further, into its rows along one of `legs`.
  ChipGroups along(const Leg &leg) const;

  Topology topology;
  /// The chips of each group in turn, in the order of their ranks.
  SmallVector<int64_t> members;
  int64_t size;
  /// The legs that span every group, the minor one first. This is empty if the
  /// groups are not regular grids of the same shape.
  SmallVector<Leg> legs;
};

} // namespace tpuc

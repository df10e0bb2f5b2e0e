#pragma once

#include "compiler/collectives/ChipGroups.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {

/// A destination of up to this size may be reserved from the start of the
/// program. Senders then need not wait for the receiver to be ready.
constexpr int64_t maxSmallCollectiveBytes = 256 << 10;

/// Estimates the cycles of collectives, to choose among their methods.
class LinkCost {
public:
  enum class Method {
    Rings,  ///< From neighbour to neighbour, which moves the least.
    Direct, ///< Straight to each chip, which takes the fewest hops.
    ByLegs, ///< An all_reduce along one leg after the other.
    Halves, ///< An all_reduce as a reduce_scatter and an all_gather.
    /// An all_reduce on two legs. Half of the tensor is scattered along each,
    /// reduced along the other, and gathered again.
    Crosswise,
  };
  struct Choice {
    Method method;
    double cycles;
  };

  LinkCost(const Target &target, const ChipGroups &groups)
      : target(target), groups(groups) {}

  /// Returns the fastest method. `bytes` is the size of the source or of the
  /// destination, whichever is larger. `linksCombine` says whether remote DMA
  /// can apply the reduction's combiner, without which rings cannot reduce.
  Choice choose(kernel::Pattern pattern, int64_t bytes,
                bool linksCombine = true) const;

private:
  double direct(double chunkBytes, ArrayRef<Leg> legs) const;
  double rings(double chunkBytes) const;
  double hopCycles() const { return target.cyclesOfNs(target.ici.latencyNs); }
  double memoryCycles(double bytes) const;

  const Target &target;
  const ChipGroups &groups;
};

} // namespace tpuc

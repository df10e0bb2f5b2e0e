#pragma once

#include "compiler/collectives/ChipGroups.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {

/// Up to here, a collective's destination may be set aside for the whole run.
constexpr int64_t maxSmallCollectiveBytes = 256 << 10;

/// Estimates the cycles of collectives, to choose among their methods.
class LinkCost {
public:
  enum class Method {
    Rings,  ///< From neighbour to neighbour, which moves the least.
    Direct, ///< Straight to each chip, which takes the fewest hops.
    ByLegs, ///< An all_reduce along one leg after the other.
    Halves, ///< An all_reduce as a reduce_scatter and an all_gather.
  };
  struct Choice {
    Method method;
    double cycles;
  };

  LinkCost(const Target &target, const ChipGroups &groups)
      : target(target), groups(groups) {}

  /// `bytes` are those of the larger of source and destination. Rings can
  /// reduce only if the links know the combiner.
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

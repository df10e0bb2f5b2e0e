#pragma once

#include "sim/cost/Costs.h"

namespace tpusim {

/// Shares out the vector unit's issue slots among the loops that run at once.
/// Each kind of slot serves the loops in the order of their start.
class VectorSlots {
public:
  explicit VectorSlots(const Target &target)
      : ends(target.vector.loopsInFlight) {}

  /// When another loop can start.
  Cycle freeAt() const { return ends[oldest]; }

  /// Gives a loop its slots, and returns when it has issued its last operation.
  /// That is not before the previous loop has.
  Cycle claim(const Cost &loop, Cycle start) {
    Cycle end = std::max(start + loop.issueCycles, lastEnd);
    for (size_t kind = 0; kind < takenUntil.size(); ++kind) {
      takenUntil[kind] =
          std::max(takenUntil[kind], start) + loop.slotCycles[kind];
      end = std::max(end, takenUntil[kind]);
    }
    return end;
  }

  /// Notes when the loop that has just claimed its slots really ends.
  void occupy(Cycle end) {
    ends[oldest] = lastEnd = end;
    oldest = (oldest + 1) % ends.size();
  }

  /// Visits all the times that it keeps.
  void forEachTime(auto &&visit) const {
    for (Cycle time : takenUntil)
      visit(time);
    for (size_t i = 0; i < ends.size(); ++i)
      visit(ends[(oldest + i) % ends.size()]);
  }

private:
  decltype(Cost::slotCycles) takenUntil{};
  std::vector<Cycle> ends;
  size_t oldest = 0;
  Cycle lastEnd = 0;
};

} // namespace tpusim

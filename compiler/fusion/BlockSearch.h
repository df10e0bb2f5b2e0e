#pragma once

#include "compiler/fusion/Blocking.h"

namespace tpuc {

/// Finds fast blockings by local search on `BlockCost`, once for each kind of
/// group.
class BlockSearch {
public:
  struct Result {
    Blocking blocking;
    double cycles = 0;
    int64_t vmemBytes = 0, budgetBytes = 0;

    /// If not, `vmemBytes` is what the smallest blocks would need.
    bool fits() const { return std::isfinite(cycles); }
  };

  /// `best` passes over `rank` sizes that it expects to be faster, if it can.
  explicit BlockSearch(const Target &target, size_t rank = 0)
      : target(target), rank(rank) {}

  const Result &best(const Group &group);
  /// Chooses only the order and the slices.
  Result withSizes(const Group &group, ArrayRef<int64_t> sizes) const;

private:
  const Target &target;
  size_t rank;
  llvm::StringMap<Result> results;
};

} // namespace tpuc

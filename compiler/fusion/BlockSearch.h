#pragma once

#include "compiler/fusion/BlockCost.h"

namespace tpuc {

/// Finds fast blockings. Groups that differ only in their tensors, as those of
/// equal layers do, are searched once.
class BlockSearch {
public:
  struct Result {
    Blocking blocking;
    double cycles = 0;
    int64_t vmemBytes = 0, budgetBytes = 0;

    /// Whether any blocking is possible. If not, `vmemBytes` is what the
    /// smallest blocks would need.
    bool fits() const { return std::isfinite(cycles); }
  };

  /// With a `rank` above 0, `best` returns not the best block sizes that it
  /// tried but those of that rank. Autotuning uses this to get alternatives.
  explicit BlockSearch(
      const Target &target, size_t rank = 0,
      std::shared_ptr<LoopPlans> plans = std::make_shared<LoopPlans>())
      : target(target), rank(rank), plans(std::move(plans)) {}

  /// With a `splitDim`, the cores share out that dimension in equal parts.
  const Result &best(const Group &group, int64_t splitDim = -1);
  /// Keeps the given sizes, and chooses only the order and the slices.
  Result withSizes(const Group &group, ArrayRef<int64_t> sizes,
                   int64_t splitDim = -1) const;

private:
  const Target &target;
  size_t rank;
  std::shared_ptr<LoopPlans> plans;
  llvm::StringMap<Result> results;
};

} // namespace tpuc

#pragma once

#include "compiler/fusion/BlockSearch.h"
#include "compiler/fusion/Temporaries.h"

namespace tpuc {

/// What a kernel may use of the chip.
struct Allowance {
  int64_t budgetBytes = 0;
  int64_t cores = 1;
  /// The dimension that the cores must share out in equal parts, or -1 if the
  /// search is free.
  int64_t splitDim = -1;

  static Allowance ofWhole(const Target &target) {
    return {target.kernelBudgetBytes(), target.cores};
  }
};

/// Keeps a `BlockSearch` for each budget and number of cores.
class BlockSearches {
public:
  explicit BlockSearches(const Target &target, size_t rank = 0)
      : target(target), rank(rank) {}

  /// The best blocking within the allowance. If none fits its budget, that is
  /// raised as far as needed, up to the target's.
  const BlockSearch::Result &best(const Group &group, Allowance allowance);
  BlockSearch &within(const Allowance &allowance);

private:
  struct Variant {
    Target target;
    std::optional<BlockSearch> search;
  };

  const Target &target;
  size_t rank;
  std::shared_ptr<LoopPlans> plans = std::make_shared<LoopPlans>();
  std::map<std::pair<int64_t, int64_t>, Variant> variants;
};

/// Decides for the whole program how VMEM is divided between blocks and
/// temporaries, and how the cores share out each kernel. It sets `isResident`
/// in the kernels' groups, and returns each kernel's allowance.
std::vector<Allowance> planResidency(const Target &target, Temporaries &program,
                                     BlockSearches &searches);

} // namespace tpuc

#pragma once

#include "compiler/kernel/Group.h"

namespace tpuc {

/// Finds fast blockings by local search on `BlockCost`, once for each kind of
/// group.
class BlockSearch {
public:
  struct Result {
    Blocking blocking;
    double cycles = 0;
    int64_t vmemBytes = 0;

    /// If not, `vmemBytes` is what the smallest blocks would need.
    bool fits() const { return std::isfinite(cycles); }
  };

  explicit BlockSearch(const Target &target) : target(target) {}

  const Result &best(const Group &group);

private:
  const Target &target;
  llvm::StringMap<Result> results;
};

} // namespace tpuc

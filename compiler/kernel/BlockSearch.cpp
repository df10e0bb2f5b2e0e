#include "compiler/kernel/BlockSearch.h"

#include "compiler/kernel/BlockCost.h"

namespace tpuc {
namespace {

/// Ascending. Sizes cut the extent evenly, as far as the alignment allows; the
/// few below the alignment are for a VMEM that holds nothing larger.
Shape candidateSizes(int64_t extent, int64_t alignment) {
  Shape sizes = {extent};
  for (int64_t pieces = 2; sizes.back() > alignment;
       pieces += std::max<int64_t>(llvm::bit_floor<uint64_t>(pieces) / 2, 1))
    if (int64_t size = roundUp(ceilDiv(extent, pieces), alignment);
        size < sizes.back())
      sizes.push_back(size);
  while (sizes.back() > 1)
    sizes.push_back(ceilDiv(sizes.back(), 2));
  std::ranges::reverse(sizes);
  return sizes;
}

class Descent {
public:
  Descent(const Target &target, const Group &group)
      : target(target), cost(target, group) {
    for (auto [dim, extent] : llvm::enumerate(group.extents)) {
      auto d = static_cast<int64_t>(dim);
      candidates.push_back(group.kinds[dim] == Group::DimKind::Whole
                               ? Shape{extent}
                               : candidateSizes(extent, cost.alignmentOf(d)));
      if (group.kinds[dim] != Group::DimKind::Accumulated)
        initialOrder.push_back(d);
    }
    freeDims = initialOrder.size();
    for (const Group::Member &member : group.members)
      for (int64_t dim : member.dims())
        if (group.kinds[dim] == Group::DimKind::Accumulated &&
            group.reduces(member, dim))
          initialOrder.push_back(dim);
  }

  BlockSearch::Result run() {
    Point smallest = {Shape(candidates.size()), initialOrder};
    Point best = descend(smallest);
    if (std::isfinite(best.cycles))
      if (Point other = descend(largestThatFits()); other.cycles < best.cycles)
        best = other;
    Blocking blocking = blockingOf(best);
    return {blocking, best.cycles, cost.vmemBytes(blocking.sizes)};
  }

private:
  struct Point {
    Shape choices; ///< An index into each dimension's candidates.
    Shape order;
    double cycles = 0;
  };

  Blocking blockingOf(const Point &point) const {
    Blocking blocking = {{}, point.order};
    for (auto [sizes, choice] : llvm::zip(candidates, point.choices))
      blocking.sizes.push_back(sizes[choice]);
    return blocking;
  }

  /// Shrinks whichever block is the most multiples of its alignment.
  Point largestThatFits() const {
    Point point = {{}, initialOrder};
    for (const Shape &sizes : candidates)
      point.choices.push_back(std::ssize(sizes) - 1);
    while (cost.vmemBytes(blockingOf(point).sizes) >
           target.kernelBudgetBytes()) {
      auto excess = [&](int64_t dim) {
        int64_t size = candidates[dim][point.choices[dim]];
        return std::tuple(point.choices[dim] > 0, size > cost.alignmentOf(dim),
                          size);
      };
      int64_t &choice =
          point.choices[std::ranges::max(initialOrder, {}, excess)];
      if (choice == 0)
        break;
      --choice;
    }
    return point;
  }

  bool tryPoint(Point &best, Point trial) {
    for (auto [sizes, choice] : llvm::zip(candidates, trial.choices))
      if (choice < 0 || choice >= std::ssize(sizes))
        return false;
    Shape key = trial.choices;
    llvm::append_range(key, trial.order);
    auto [entry, isNew] = evaluated.try_emplace(key);
    if (isNew)
      entry->second = cost.cycles(blockingOf(trial));
    trial.cycles = entry->second;
    if (trial.cycles >= best.cycles)
      return false;
    best = trial;
    return true;
  }

  /// Each move is tried from `from`, and the best kept, so that no dimension
  /// takes all the VMEM before the others have grown.
  bool improve(Point &best) {
    const Point from = best;
    bool improved = false;
    auto trySteps = [&](size_t a, int64_t stepA, size_t b, int64_t stepB) {
      Point trial = from;
      trial.choices[a] += stepA;
      trial.choices[b] += stepB;
      improved |= tryPoint(best, trial);
    };
    for (size_t dim = 0; dim < candidates.size(); ++dim)
      for (int64_t step : {1, -1, 2, -2, 4, -4})
        trySteps(dim, step, dim, 0);
    if (improved)
      return true;

    for (size_t a = 0; a < candidates.size(); ++a) {
      int64_t toWhole = std::ssize(candidates[a]) - 1 - from.choices[a];
      trySteps(a, toWhole, a, 0);
      for (size_t b = 0; b < candidates.size(); ++b)
        for (int64_t up : {int64_t{1}, int64_t{2}, toWhole})
          for (int64_t other : {1, -1, -2, -4})
            if (a != b)
              trySteps(a, up, b, other);
    }
    for (size_t position = 0; position + 1 < freeDims; ++position) {
      Point trial = from;
      std::rotate(trial.order.begin() + position,
                  trial.order.begin() + position + 1,
                  trial.order.begin() + freeDims);
      improved |= tryPoint(best, trial);
    }
    return improved;
  }

  Point descend(Point point) {
    point.cycles = cost.cycles(blockingOf(point));
    while (improve(point)) {
    }
    return point;
  }

  const Target &target;
  BlockCost cost;
  SmallVector<Shape> candidates;
  Shape initialOrder;
  size_t freeDims = 0; ///< How many of the order's first entries may move.
  std::map<Shape, double> evaluated;
};

} // namespace

const BlockSearch::Result &BlockSearch::best(const Group &group) {
  auto [entry, isNew] = results.try_emplace(group.signature());
  if (isNew)
    entry->second = Descent(target, group).run();
  return entry->second;
}

} // namespace tpuc

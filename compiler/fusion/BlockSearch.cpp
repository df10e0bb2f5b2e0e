/// Searches for a group's fastest blocking by steepest descent on `BlockCost`.
///
/// Each dimension has a short ladder of candidate sizes. For an extent of 1024
/// that must be a multiple of 128, it is 1, 2, ... 128, 256, 384, 512, 1024. A
/// point of the search stands on one rung of each ladder, and also has an order
/// of the grid and a number of slices. From a point, the search tries moving
/// one dimension by a few rungs, and takes the best move. When no such move
/// helps, it tries trading: growing one dimension while another shrinks, which
/// is the only way forward once VMEM is full. It also tries other orders and
/// slices then. It stops when nothing helps.
///
/// A descent can end in a local minimum, so it is repeated from the smallest
/// blocks, from the largest that fit, and from those in slices.

#include "compiler/fusion/BlockSearch.h"

namespace tpuc {
namespace {

/// The ladder for one dimension, ascending. Its sizes cut the extent into
/// nearly equal blocks. The few below the alignment waste lanes, and are for a
/// VMEM that holds nothing larger.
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

/// The ladder for a dimension of which each core takes `share`. Its sizes
/// divide that, so that no block belongs to two cores.
Shape dividingSizes(int64_t share, int64_t alignment) {
  Shape divisors;
  for (int64_t size = 1; size * size <= share; ++size)
    if (share % size == 0)
      divisors.append({size, share / size});
  llvm::sort(divisors);
  Shape sizes = {1};
  for (int64_t size : divisors)
    if (size > sizes.back() &&
        (size % alignment == 0 || size == share || 2 * size > 3 * sizes.back()))
      sizes.push_back(size);
  return sizes;
}

class Descent {
public:
  /// `pinned` is empty, or the only sizes to consider. `splitDim`, unless it is
  /// -1, stays outermost in the grid.
  Descent(const Target &target, const Group &group, ArrayRef<int64_t> pinned,
          int64_t splitDim, bool skips, const std::shared_ptr<LoopPlans> &plans)
      : cost(target, group, plans), liveDim(skips ? group.live->dim : -1),
        fixedDims(splitDim < 0 ? 0 : 1) {
    Shape folded;
    for (auto [dim, extent] : llvm::enumerate(group.extents)) {
      auto d = static_cast<int64_t>(dim);
      if (!pinned.empty())
        candidates.push_back({pinned[dim]});
      else if (group.kinds[dim] == Group::DimKind::Whole)
        candidates.push_back({extent});
      else if (d == splitDim)
        candidates.push_back(
            dividingSizes(extent / target.cores, cost.alignmentOf(d)));
      else
        candidates.push_back(candidateSizes(extent, cost.alignmentOf(d)));
      if (group.kinds[dim] == Group::DimKind::Folded)
        folded.push_back(d);
      else if (group.kinds[dim] != Group::DimKind::Accumulated)
        initialOrder.insert(
            d == splitDim ? initialOrder.begin() : initialOrder.end(), d);
      if (group.canSlice(d))
        sliceableDims.push_back(d);
    }
    freeDims = initialOrder.size();
    llvm::append_range(initialOrder, folded);
    llvm::append_range(initialOrder, group.accumulatedDims());
  }

  BlockSearch::Result run() {
    Point best = descend({Shape(candidates.size()), initialOrder});
    if (std::isfinite(best.cycles)) {
      Point largest = largestThatFits();
      SmallVector<Point> starts = {largest};
      for (int64_t dim : sliceableDims)
        starts.push_back({largest.choices, largest.order, dim, /*slices=*/8});
      for (const Point &start : starts)
        if (Point other = descend(start); other.cycles < best.cycles)
          best = other;
      // A deep pipeline has more buffers, which leaves less VMEM for keeping
      // tensors between kernels. So it must gain at least 2%.
      Point deep = {best.choices, best.order, -1, 1, /*deep=*/true};
      if (deep = descend(deep); deep.cycles < 0.98 * best.cycles)
        best = deep;
    }
    Blocking blocking = blockingOf(best);
    return {blocking, best.cycles, cost.vmemBytes(blocking),
            cost.budgetBytes()};
  }

  /// The sizes that `run` has tried and that fit, the fastest first.
  SmallVector<Shape> ranking() {
    llvm::sort(tried);
    SmallVector<Shape> sizes;
    for (const Shape &next : llvm::make_second_range(tried))
      if (!llvm::is_contained(sizes, next))
        sizes.push_back(next);
    return sizes;
  }

private:
  struct Point {
    Shape choices; ///< An index into each dimension's candidates.
    Shape order;
    int64_t slicedDim = -1;
    int64_t slices = 1;
    bool deep = false;
    double cycles = 0;
  };

  Blocking blockingOf(const Point &point) const {
    Blocking blocking = {
        .order = point.order, .deep = point.deep, .liveDim = liveDim};
    for (auto [sizes, choice] : llvm::zip(candidates, point.choices))
      blocking.sizes.push_back(sizes[choice]);
    if (int64_t dim = point.slicedDim; dim >= 0) {
      int64_t size = roundUp(ceilDiv(blocking.sizes[dim], point.slices),
                             cost.alignmentOf(dim));
      if (size < blocking.sizes[dim]) {
        blocking.slicedDim = dim;
        blocking.sliceSize = size;
      }
    }
    return blocking;
  }

  /// Starts from whole tensors, and shrinks the largest dimension until the
  /// blocks fit. Dimensions go below their alignment last.
  Point largestThatFits() const {
    Point point = {{}, initialOrder};
    for (const Shape &sizes : candidates)
      point.choices.push_back(std::ssize(sizes) - 1);
    while (cost.vmemBytes(blockingOf(point)) > cost.budgetBytes()) {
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
    Blocking blocking = blockingOf(trial);
    SmallVector<int64_t, 24> key = {blocking.slicedDim, blocking.sliceSize,
                                    blocking.deep};
    key.append(blocking.sizes);
    key.append(blocking.order);
    trial.cycles = evaluated.get(key, [&] {
      double cycles = cost.cycles(blocking);
      if (std::isfinite(cycles))
        tried.emplace_back(cycles, blocking.sizes);
      return cycles;
    });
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
    auto tryMove = [&](size_t a, int64_t rungsA, size_t b, int64_t rungsB) {
      Point trial = from;
      trial.choices[a] += rungsA;
      trial.choices[b] += rungsB;
      improved |= tryPoint(best, trial);
    };
    for (size_t dim = 0; dim < candidates.size(); ++dim)
      for (int64_t rungs : {1, -1, 2, -2, 4, -4})
        tryMove(dim, rungs, dim, 0);
    if (improved)
      return true;

    for (int64_t dim : sliceableDims)
      for (int64_t slices : {1, 2, 4, 8, 16})
        improved |=
            tryPoint(best, {from.choices, from.order, dim, slices, from.deep});

    for (size_t a = 0; a < candidates.size(); ++a) {
      int64_t toWhole = std::ssize(candidates[a]) - 1 - from.choices[a];
      tryMove(a, toWhole, a, 0);
      for (size_t b = 0; b < candidates.size(); ++b)
        for (int64_t up : {int64_t{1}, int64_t{2}, toWhole})
          for (int64_t other : {1, -1, -2, -4})
            if (a != b)
              tryMove(a, up, b, other);
    }
    for (size_t position = fixedDims; position + 1 < freeDims; ++position) {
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

  BlockCost cost;
  int64_t liveDim;
  SmallVector<Shape> candidates;
  Shape initialOrder;
  Shape sliceableDims;
  /// The entries of the order from `fixedDims` up to `freeDims` may move.
  size_t fixedDims, freeDims = 0;
  ByNumbers<double> evaluated;
  std::vector<std::pair<double, Shape>> tried;
};

/// Searches without skipping masked blocks, and again with. If asked for, the
/// `ranking` is that of the search which won.
BlockSearch::Result search(const Target &target, const Group &group,
                           ArrayRef<int64_t> pinned, int64_t splitDim,
                           const std::shared_ptr<LoopPlans> &plans,
                           SmallVector<Shape> *ranking = nullptr) {
  BlockSearch::Result best;
  for (bool skips : {false, true}) {
    if (skips && !group.live)
      break;
    Descent descent(target, group, pinned, splitDim, skips, plans);
    BlockSearch::Result result = descent.run();
    if (skips && result.cycles >= best.cycles)
      break;
    best = result;
    if (ranking)
      *ranking = descent.ranking();
  }
  return best;
}

} // namespace

const BlockSearch::Result &BlockSearch::best(const Group &group,
                                             int64_t splitDim) {
  auto [entry, isNew] =
      results.try_emplace(group.signature() + "|" + std::to_string(splitDim));
  if (!isNew)
    return entry->second;
  SmallVector<Shape> ranking;
  entry->second =
      search(target, group, {}, splitDim, plans, rank > 0 ? &ranking : nullptr);
  if (rank < ranking.size())
    entry->second = withSizes(group, ranking[rank], splitDim);
  return entry->second;
}

BlockSearch::Result BlockSearch::withSizes(const Group &group,
                                           ArrayRef<int64_t> sizes,
                                           int64_t splitDim) const {
  return search(target, group, sizes, splitDim, plans);
}

} // namespace tpuc

/// A real chip's compiler unrolls a kernel into operations on single registers,
/// and packs those of all units into bundles. Our instructions are whole loops,
/// so slices of rows take the place of registers. For a product, a softmax and
/// another product, in three slices:
///
///   MXUs     qk 0 | qk 1 | qk 2 | pv 0 | pv 1 | pv 2
///   vector        | sm 0 | sm 1 | sm 2 |

#include "compiler/kernel/PartLoopOrder.h"

#include "sim/cost/VectorSlots.h"

namespace tpuc {

using tpusim::Cycle;

/// This keeps the time of compiling a long, unrolled body linear.
static constexpr size_t maxInterleavedLoops = 512;
/// This bounds the size of the code.
static constexpr size_t maxSlices = 2048;

/// Tries to fuse the last loop with the one at `earlier`. The loops between
/// them go before the two, except those that have to follow the earlier one. No
/// product is put off in that way, since the MXUs would then wait for it.
static bool fuseLast(std::vector<PartLoop> &loops, size_t earlier,
                     PartLoop::IsReadElsewhere isReadElsewhere) {
  std::optional<PartLoop> fused =
      PartLoop::fuse(loops[earlier], loops.back(), isReadElsewhere);
  if (!fused)
    return false;
  std::vector<PartLoop> before, after;
  for (const PartLoop &loop : ArrayRef(loops).slice(earlier + 1).drop_back()) {
    auto conflicts = std::bind_front(&PartLoop::conflictsWith, &loop);
    bool follows = conflicts(loops[earlier]) || llvm::any_of(after, conflicts);
    if (follows && (loop.usesMxu() || conflicts(loops.back())))
      return false;
    (follows ? after : before).push_back(loop);
  }
  loops.erase(loops.begin() + std::ssize(ArrayRef(loops).take_front(earlier)),
              loops.end());
  llvm::append_range(loops, before);
  loops.push_back(*fused);
  llvm::append_range(loops, after);
  return true;
}

std::vector<PartLoop> fuseLoops(std::vector<PartLoop> loops,
                                PartLoop::IsReadElsewhere isReadElsewhere,
                                size_t window) {
  // A fused loop may be able to join a further producer, in the next round.
  for (size_t before = SIZE_MAX; loops.size() < before;) {
    before = loops.size();
    for (PartLoop &loop : std::exchange(loops, {})) {
      if (!loops.empty() && loop.absorbZeroFill(loops.back()))
        loops.pop_back();
      loops.push_back(std::move(loop));
      size_t last = loops.size() - 1;
      for (size_t earlier = last; earlier-- > last - std::min(last, window);)
        if (loops[earlier].conflictsWith(loops.back()) &&
            fuseLast(loops, earlier, isReadElsewhere))
          break;
    }
  }
  for (PartLoop &loop : loops)
    loop.dropUnreadStores(isReadElsewhere);
  return loops;
}

namespace {

/// A list scheduler. It always issues the slice that can start first, and among
/// equals the one that comes first in the program.
class Interleaver {
public:
  /// Loops with as many rows as one of the products are cut into `parts`.
  Interleaver(const Target &target, const std::vector<PartLoop> &loops,
              int64_t parts, int64_t spareBytes)
      : spareBytes(spareBytes), vectorSlots(target) {
    llvm::SmallSetVector<int64_t, 2> productRows;
    for (const PartLoop &loop : loops)
      if (loop.usesMxu())
        productRows.insert(loop.rows());
    SmallVector<size_t> firstSlices = {0};
    for (const PartLoop &loop : loops) {
      int64_t rows = loop.rows();
      int64_t size = roundUp(ceilDiv(rows, parts), target.vector.sublanes);
      if (size >= rows || !productRows.contains(rows))
        add(loop, loop.estimate(target));
      else
        addSlices(target, loop, size);
      firstSlices.push_back(slices.size());
    }
    auto slicesOf = [&](size_t loop) {
      return llvm::seq(firstSlices[loop], firstSlices[loop + 1]);
    };
    for (size_t later = 0; later < loops.size(); ++later)
      for (size_t earlier = 0; earlier < later; ++earlier)
        if (loops[earlier].conflictsWith(loops[later]))
          for (size_t first : slicesOf(earlier))
            for (size_t second : slicesOf(later))
              orderIfNeeded(first, second);
  }

  /// Returns the estimated time of all slices, and appends them to `order`.
  Cycle run(std::vector<PartLoop> &order) && {
    std::set<size_t> ready;
    for (auto [number, slice] : llvm::enumerate(slices))
      if (slice.blockers == 0)
        ready.insert(number);
    Cycle end = 0;
    while (!ready.empty()) {
      size_t best = *ready.begin();
      for (size_t number : ready)
        if (startOf(slices[number]) < startOf(slices[best]) &&
            liveBytes + newBytesOf(slices[number]) <= spareBytes)
          best = number;
      ready.erase(best);
      Cycle done = issue(slices[best]);
      end = std::max(end, done);
      for (size_t number : slices[best].followers) {
        Slice &follower = slices[number];
        follower.readyAt = std::max(follower.readyAt, done);
        if (--follower.blockers == 0)
          ready.insert(number);
      }
      order.push_back(std::move(slices[best].loop));
    }
    return end;
  }

private:
  struct Slice {
    PartLoop loop;
    PartLoop::Time time;
    SmallVector<size_t, 2> followers;
    size_t blockers = 0;
    Cycle readyAt = 0;
  };
  struct Temporary {
    int64_t usesLeft = 0;
    bool isLive = false;
  };

  static auto temporariesOf(const PartLoop &loop) {
    return llvm::make_filter_range(
        llvm::map_range(loop.memoryAccesses(),
                        std::mem_fn(&PartLoop::Operand::whole)),
        llvm::IsaPred<OpResult>);
  }

  void add(PartLoop loop, PartLoop::Time time) {
    for (Value temporary : temporariesOf(loop))
      ++temporaries[temporary].usesLeft;
    slices.push_back({std::move(loop), time});
  }

  void addSlices(const Target &target, const PartLoop &loop, int64_t size) {
    PartLoop::Time time = loop.slice(0, size).estimate(target);
    for (int64_t first = 0, rows = loop.rows(); first < rows; first += size)
      add(loop.slice(first, std::min(size, rows - first)), time);
  }

  void orderIfNeeded(size_t first, size_t second) {
    if (!slices[first].loop.conflictsWith(slices[second].loop))
      return;
    slices[first].followers.push_back(second);
    ++slices[second].blockers;
  }

  int64_t newBytesOf(const Slice &slice) const {
    int64_t bytes = 0;
    for (Value temporary : temporariesOf(slice.loop))
      bytes += temporaries.at(temporary).isLive ? 0 : byteSizeOf(temporary);
    return bytes;
  }

  /// Vector loops start in order, and count as starting once the slots of the
  /// one before are nearly spent, so that the choice of the next is made late.
  Cycle startOf(const Slice &slice) const {
    return std::max({slice.readyAt, scalarAt,
                     slice.loop.usesMxu() ? mxuFreeAt : vectorFreeAt});
  }

  /// Returns when the slice's results are there.
  Cycle issue(const Slice &slice) {
    for (Value value : temporariesOf(slice.loop)) {
      Temporary &temporary = temporaries[value];
      liveBytes +=
          std::exchange(temporary.isLive, true) ? 0 : byteSizeOf(value);
      liveBytes -= --temporary.usesLeft == 0 ? byteSizeOf(value) : 0;
    }
    const tpusim::Cost &cost = slice.time.unit;
    Cycle start = startOf(slice);
    scalarAt += slice.time.scalarCycles;
    if (slice.loop.usesMxu())
      return (mxuFreeAt = start + cost.issueCycles) + cost.latencyCycles;
    vectorStartedAt = std::max(
        {slice.readyAt, scalarAt, vectorStartedAt, vectorSlots.freeAt()});
    vectorFreeAt = vectorSlots.claim(cost, vectorStartedAt);
    vectorSlots.occupy(vectorFreeAt);
    return vectorFreeAt + cost.latencyCycles;
  }

  std::vector<Slice> slices;
  DenseMap<Value, Temporary> temporaries;
  int64_t spareBytes, liveBytes = 0;
  tpusim::VectorSlots vectorSlots;
  Cycle scalarAt = 0, mxuFreeAt = 0, vectorStartedAt = 0, vectorFreeAt = 0;
};

} // namespace

std::vector<PartLoop> interleaveLoops(const Target &target,
                                      const std::vector<PartLoop> &loops,
                                      int64_t spareBytes) {
  if (loops.size() < 2 || loops.size() > maxInterleavedLoops)
    return loops;
  std::vector<PartLoop> best;
  Cycle bestCycles = INT64_MAX;
  // More slices must gain at least 1%.
  for (int64_t parts = 1; parts * loops.size() <= maxSlices; parts *= 2) {
    std::vector<PartLoop> order;
    Cycle cycles = Interleaver(target, loops, parts, spareBytes).run(order);
    if (cycles + cycles / 100 >= bestCycles)
      break;
    best = std::move(order);
    bestCycles = cycles;
  }
  return best;
}

} // namespace tpuc

/// Copies tensors from HBM into VMEM before the kernels that read them.
///
/// What all trips of a loop read is copied once, before the first trip.
///
/// Other tensors are fetched while earlier kernels leave HBM idle. A kernel's
/// spare bytes are what HBM could deliver while the kernel computes, less the
/// kernel's own traffic. A copy is cut into pieces that fit the spare bytes of
/// the kernels before its reader, which are its hosts. With w of 12 MiB:
///
///   call          spare     hosts
///   a = f(x)      20 MiB    the first 4 MiB of w
///   b = g(a)       8 MiB    the last 8 MiB of w
///   c = h(b, w)             and h has 12 MiB more to spare for the next
///
/// The first kernel has no hosts. It waits for a copy only if the kernels after
/// it read the same tensor.
///
/// In a loop, the last kernels of one trip also host for the first kernels of
/// the next, which may read another slice of a stack of weights.
///
/// Each core fetches what it will read itself, so a tensor that all cores read
/// is fetched once for each of them.

#include "compiler/memory/Prefetch.h"

#include "compiler/analysis/LoopCounters.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {
namespace {

using Trip = Placement::Fetch::Trip;

/// How many calls may lie between two readers of one copy.
constexpr size_t maxCallsBetweenReaders = 3;

class Prefetcher {
public:
  Prefetcher(const Target &target, const LoopCounters &counters,
             ArrayRef<OpAccesses> ops, VmemMap &vmem, Placement &placement)
      : target(target), counters(counters), ops(ops), vmem(vmem),
        placement(placement), loads(ops.size()),
        schedule(ops.empty() ? Schedule() : Schedule::of(ops.front().op)) {
    for (auto [position, accesses] : llvm::enumerate(ops)) {
      for (const OpAccesses::Tensor &use : accesses.tensors) {
        if (use.writes)
          writersOf[use.storage].push_back(position);
        if (use.footprint && isInHbm(use))
          loads[position].add(*use.footprint, 1);
      }
      if (auto call = dyn_cast<kernel::CallOp>(accesses.op))
        loads[position].busyBytes =
            target.sustainedHbmBytesPerCycle() *
            static_cast<double>(
                std::max(call.getBusyCycles(), call.getMatrixCycles()));
      else if (isa<kernel::ControlOp>(accesses.op))
        extents.try_emplace(accesses.op, Extent{position}).first->second.last =
            position;
    }
  }

  void run() {
    for (auto [op, extent] : extents)
      if (auto loop = cast<kernel::ControlOp>(op);
          LoopCounters::likelyTripsOf(loop) > 1)
        copyInvariants(loop, extent);
    // Only calls that follow each other in one graph, without a loop or a
    // branch between them, are certain to run in that order.
    Sequence sequence;
    for (auto [position, accesses] : llvm::enumerate(ops)) {
      bool interrupts = !sequence.calls.empty() &&
                        (isa<kernel::ControlOp>(accesses.op) ||
                         accesses.op->getBlock() !=
                             ops[sequence.calls.back()].op->getBlock());
      if (interrupts) {
        sequence.loop = findRepeatingLoop(sequence, accesses.op);
        prefetchIn(std::exchange(sequence, {}));
      }
      if (isa<kernel::CallOp>(accesses.op))
        sequence.calls.push_back(position);
    }
    prefetchIn(sequence);
  }

private:
  /// The first and the last of some positions.
  struct Extent {
    size_t first = 0, last = 0;
  };

  /// The positions of calls that run one after another.
  struct Sequence {
    SmallVector<size_t> calls;
    /// The loop whose whole body they are, if one trip can fetch for the next.
    kernel::ControlOp loop;
  };

  /// A call's use of HBM. Times are given as the bytes that HBM could deliver.
  struct Load {
    double busyBytes = 0, movedBytes = 0, hostedBytes = 0;
    /// What it moves besides the first block of each tensor.
    double streamedBytes = 0;

    void add(const Footprint &footprint, double times) {
      movedBytes += times * footprint.movedBytes;
      streamedBytes +=
          times * std::max(footprint.movedBytes - footprint.firstBytes, 0.0);
    }
  };

  /// The reads that one copy would serve.
  struct Readers {
    Value window;
    SmallVector<std::pair<size_t, const OpAccesses::Tensor *>> reads;
  };

  bool isInHbm(const OpAccesses::Tensor &use) const {
    return placement.temporaries.lookup(use.storage).space == Space::Hbm;
  }

  Placement::AtOp &at(size_t position) {
    return placement.atOps[ops[position].op];
  }

  bool wantsCopy(size_t position, const OpAccesses::Tensor &use) {
    return use.footprint && use.footprint->isCertain && !use.writes &&
           !use.needsHbm && isInHbm(use) &&
           !at(position).copyOfOperand.contains(use.operand);
  }

  /// Whether an op from `first` up to, but not including, `end` writes.
  bool isWritten(Value window, size_t first, size_t end) const {
    auto writers = writersOf.find(storageOf(window));
    if (writers == writersOf.end())
      return false;
    const auto *next = llvm::lower_bound(writers->second, first);
    return next != writers->second.end() && *next < end;
  }

  void addReads(Readers &readers, size_t position) {
    for (const OpAccesses::Tensor &use : ops[position].tensors)
      if (use.window == readers.window && wantsCopy(position, use))
        readers.reads.emplace_back(position, &use);
  }

  Shares sharesOf(const Readers &readers) const {
    return Shares::around(target, readers.window,
                          llvm::map_to_vector(readers.reads, [](auto read) {
                            return &*read.second->footprint;
                          }));
  }

  /// Reserves VMEM for a copy, and points its readers at it. Returns its
  /// number.
  std::optional<size_t> makeCopy(const Readers &readers, const Shares &shares,
                                 Extent life) {
    std::optional<int64_t> address =
        vmem.reserve({shares.roomBytes(), life.first, life.last});
    if (!address)
      return std::nullopt;
    size_t number = placement.copies.size();
    placement.copies.push_back(
        {readers.window,
         shares,
         {Space::Vmem, *address, shares.skippedBytes()}});
    for (auto [position, use] : readers.reads) {
      at(position).copyOfOperand[use->operand] = number;
      loads[position].add(*use->footprint, -1);
    }
    return number;
  }

  void copyInvariants(kernel::ControlOp loop, Extent extent) {
    for (Value captured : loop.getCaptured()) {
      if (!isa<RankedTensorType>(captured.getType()))
        continue;
      Readers readers = {windowOf(captured)};
      for (size_t position = extent.first; position < extent.last; ++position)
        addReads(readers, position);
      if (readers.reads.empty() ||
          isWritten(readers.window, extent.first, extent.last))
        continue;
      if (auto copy = makeCopy(readers, sharesOf(readers), extent))
        at(extent.first).fetches.push_back({*copy});
      else
        explainPlacement(loop, readers.window,
                         "is read from HBM on every trip: VMEM has no gap that "
                         "is large enough");
    }
  }

  /// `next` is the op after the sequence. A trip must know early whether
  /// another follows it.
  kernel::ControlOp findRepeatingLoop(const Sequence &sequence,
                                      Operation *next) {
    auto loop = dyn_cast<kernel::ControlOp>(next);
    if (!loop || !loop.getRepeats())
      return {};
    func::FuncOp body = loop.getFunctions().front();
    bool suits = ops[sequence.calls.front()].op->getParentOp() == body &&
                 body.getOps<kernel::ControlOp>().empty() &&
                 counters.determine(body.getArgument(0));
    return suits ? loop : nullptr;
  }

  /// A reader that gets its copies has more to spare for the readers after it.
  /// So a loop's body is visited twice, since its first calls can be served
  /// only once its last ones have been.
  void prefetchIn(const Sequence &sequence) {
    for (bool wraps : {false, true}) {
      if (wraps && !sequence.loop)
        break;
      for (auto [index, position] : llvm::enumerate(sequence.calls)) {
        for (const OpAccesses::Tensor &use : ops[position].tensors) {
          if (!wantsCopy(position, use))
            continue;
          std::string obstacle = prefetch(sequence, index, use.window, wraps);
          if (!obstacle.empty() && (wraps || !sequence.loop))
            explainPlacement(ops[position].op, use.window,
                             "is not prefetched: " + obstacle);
        }
      }
    }
    placeWaits(sequence);
  }

  /// Tries to let the next few readers share the copy, and then without them.
  /// Returns the obstacle, if there is one worth telling.
  std::string prefetch(const Sequence &sequence, size_t index, Value window,
                       bool wraps) {
    ArrayRef<size_t> calls = sequence.calls;
    Readers alone = {window};
    addReads(alone, calls[index]);
    Readers all = alone;
    size_t lastIndex = index;
    for (size_t next = index + 1;
         next < calls.size() &&
         next <= lastIndex + 1 + maxCallsBetweenReaders &&
         !isWritten(window, calls[index], calls[next]);
         ++next) {
      addReads(all, calls[next]);
      lastIndex = all.reads.back().first == calls[next] ? next : lastIndex;
    }
    if (lastIndex > index &&
        tryCopy(sequence, all,
                findHosts(sequence, {index, lastIndex}, window, wraps)))
      return "";
    if (index == 0 && lastIndex > 0 && !sequence.loop &&
        schedule.plansResidency && tryCopyFirst(all))
      return "";
    SmallVector<size_t> hosts =
        findHosts(sequence, {index, index}, window, wraps);
    if (hosts.empty() || tryCopy(sequence, alone, hosts))
      return "";
    double spare = 0;
    for (size_t host : hosts)
      spare += spareBytesOf(host, /*mayStall=*/false);
    Shares shares = sharesOf(alone);
    if (isWorthIt(alone, shares,
                  static_cast<double>(shares.totalBytes()) - spare))
      return "VMEM has no gap that is large enough";
    return "the kernels before it leave HBM idle for only about " +
           spellBytes(std::llround(spare));
  }

  /// The positions of the calls that could host for the readers with these
  /// indices in the sequence, the nearest first. Those of the trip before have
  /// positions after the readers.
  SmallVector<size_t> findHosts(const Sequence &sequence, Extent readers,
                                Value window, bool wraps) const {
    ArrayRef<size_t> calls = sequence.calls;
    SmallVector<size_t> hosts;
    for (size_t host : llvm::reverse(calls.take_front(readers.first)))
      if (hosts.size() < schedule.prefetchHosts &&
          !isWritten(window, host, calls[readers.first]))
        hosts.push_back(host);
    if (!wraps)
      return hosts;
    if (Extent loop = extents.lookup(sequence.loop);
        !isWritten(window, loop.first, loop.last))
      for (size_t host : llvm::reverse(calls.drop_front(readers.last + 1)))
        if (hosts.size() < schedule.prefetchHosts)
          hosts.push_back(host);
    return hosts;
  }

  /// Even a call that is bound by HBM leaves it idle while it waits for its
  /// first loads and its last stores.
  double waitingBytes() const {
    return target.sustainedHbmBytesPerCycle() *
           target.cyclesOfNs(target.hbm.latencyNs) / 2;
  }

  /// The requests that prefetches keep in flight, behind which a host's own
  /// transfers must queue.
  double queuedBytes() const {
    return static_cast<double>(target.cores * target.dma.chunkBytes *
                               target.dma.chunksInFlight);
  }

  /// The time that a host loses for each byte that it hosts. If its own blocks
  /// take longer than a grid step to get through the queue, each step stalls.
  double stallOf(size_t position) const {
    const Load &load = loads[position];
    if (load.streamedBytes < 1 || schedule.prefetchesInBackground)
      return 0;
    double steps = ops[position].steps;
    double stalled = queuedBytes() + load.streamedBytes / steps;
    return std::clamp((stalled - load.busyBytes / steps) / queuedBytes(), 0.0,
                      1.0);
  }

  /// A piece this small gets out of the way within one of the host's steps.
  double harmlessBytesOf(size_t position) const {
    const Load &load = loads[position];
    return std::max(load.busyBytes - load.streamedBytes, 0.0) /
           ops[position].steps;
  }

  /// A host's first blocks come before it is busy, so they do not count. But a
  /// host that streams must also catch up with the delay that the queue causes.
  double spareBytesOf(size_t position, bool mayStall) const {
    const Load &load = loads[position];
    double idle = load.busyBytes - load.streamedBytes -
                  std::min(load.streamedBytes, queuedBytes());
    if (!mayStall && stallOf(position) > 0)
      idle = std::min(idle, harmlessBytesOf(position));
    return std::max(std::max(idle, 0.0) + waitingBytes() - load.hostedBytes,
                    0.0);
  }

  /// Whether the copy costs at most `share` of the time that the readers gain.
  bool isWorthIt(const Readers &readers, const Shares &shares, double lostBytes,
                 double share = 0.5) const {
    double gain = 0, moved = 0;
    for (auto [position, use] : readers.reads) {
      const Load &load = loads[position];
      const Footprint &footprint = *use->footprint;
      double excess = load.movedBytes + load.hostedBytes - load.busyBytes;
      gain += std::max(std::min(excess, footprint.movedBytes),
                       footprint.firstBytes / 2);
      moved += footprint.movedBytes;
    }
    auto bytes = static_cast<double>(shares.totalBytes());
    return bytes <= moved && lostBytes <= share * gain;
  }

  /// Makes a copy for which its first reader waits. That stalls no host, so its
  /// cost is well known and it needs less of a margin.
  bool tryCopyFirst(const Readers &readers) {
    Shares shares = sharesOf(readers);
    double lostBytes = real(shares.totalBytes()) + 2 * waitingBytes();
    Extent life = {readers.reads.front().first, readers.reads.back().first};
    std::optional<size_t> copy =
        isWorthIt(readers, shares, lostBytes, /*share=*/0.8)
            ? makeCopy(readers, shares, life)
            : std::nullopt;
    if (copy) {
      at(life.first).fetches.push_back({*copy});
      ++at(life.first).awaitedBefore;
    }
    return copy.has_value();
  }

  bool tryCopy(const Sequence &sequence, const Readers &readers,
               ArrayRef<size_t> hosts) {
    Shares shares = sharesOf(readers);
    return tryCopy(sequence, readers, shares, hosts, /*mayStall=*/false) ||
           tryCopy(sequence, readers, shares, hosts, /*mayStall=*/true);
  }

  bool tryCopy(const Sequence &sequence, const Readers &readers,
               const Shares &shares, ArrayRef<size_t> hosts, bool mayStall) {
    auto bytes = static_cast<double>(shares.totalBytes());
    SmallVector<double> pieces;
    double hidden = 0;
    for (size_t host : hosts) {
      double spare = spareBytesOf(host, mayStall);
      pieces.push_back(std::min(spare, bytes - hidden));
      hidden += pieces.back();
      if (pieces.back() < spare)
        break;
    }
    // The first reader waits for what the hosts do not hide.
    auto lostBytes = [&] {
      double lost = bytes - hidden;
      for (auto [host, piece] : llvm::zip(hosts, pieces))
        lost += std::max(piece - waitingBytes() - harmlessBytesOf(host), 0.0) *
                stallOf(host);
      return lost;
    };
    if (schedule.prefetchesInBackground && !sequence.loop)
      return isWorthIt(readers, shares, lostBytes()) &&
             tryCopyEarly(readers, shares, hosts, pieces);
    // With fewer hosts, the copy needs its VMEM for a shorter time.
    size_t reader = readers.reads.front().first;
    for (; !pieces.empty() && isWorthIt(readers, shares, lostBytes());
         hidden -= pieces.pop_back_val()) {
      size_t earliest = hosts[pieces.size() - 1];
      Extent life = earliest < reader
                        ? Extent{earliest, readers.reads.back().first}
                        : extents.lookup(sequence.loop);
      if (std::optional<size_t> copy = makeCopy(readers, shares, life)) {
        pieces.front() += bytes - hidden;
        addFetches(sequence, *copy, reader, hosts, pieces);
        return true;
      }
    }
    return false;
  }

  /// A copy in the background delays no host. So all of it starts as early as
  /// VMEM allows, and the copies form a stream in the order of their readers.
  bool tryCopyEarly(const Readers &readers, const Shares &shares,
                    ArrayRef<size_t> hosts, ArrayRef<double> pieces) {
    for (size_t first : llvm::reverse(hosts.drop_front(pieces.size() / 2))) {
      if (std::optional<size_t> copy =
              makeCopy(readers, shares, {first, readers.reads.back().first})) {
        at(first).fetches.push_back({*copy});
        for (auto [host, bytes] : llvm::zip(hosts, pieces))
          loads[host].hostedBytes += bytes;
        return true;
      }
    }
    return false;
  }

  /// `pieces` has the bytes for each host, from the end of the copy backward.
  void addFetches(const Sequence &sequence, size_t copy, size_t reader,
                  ArrayRef<size_t> hosts, ArrayRef<double> pieces) {
    auto total =
        static_cast<double>(placement.copies[copy].shares.totalBytes());
    double end = 1;
    for (auto [host, bytes] : llvm::zip(hosts, pieces)) {
      bool isEarliest = &bytes == &pieces.back();
      if (bytes == 0 && !isEarliest)
        continue;
      double begin = isEarliest ? 0 : std::max(end - bytes / total, 0.0);
      loads[host].hostedBytes += bytes;
      at(host).fetches.push_back(
          {copy, begin, end, host < reader ? Trip::This : Trip::Next});
      if (host > reader)
        placement.atOps[sequence.loop].fetches.push_back(
            {copy, begin, end, Trip::First});
      end = begin;
    }
  }

  /// Transfers finish in order, so the program waits before each call for those
  /// up to the last one that this call needs.
  void placeWaits(const Sequence &sequence) {
    // For each copy, how many transfers have started once its last one has.
    DenseMap<size_t, int64_t> startedWith;
    int64_t started = 0, awaited = 0;
    for (auto [index, position] : llvm::enumerate(sequence.calls)) {
      for (const Placement::Fetch &fetch : at(position).fetches)
        startedWith[fetch.copy] = ++started;
      awaited += at(position).awaitedBefore;
      int64_t needed = started;
      if (index + 1 < sequence.calls.size()) {
        needed = awaited;
        for (auto [operand, copy] : at(sequence.calls[index + 1]).copyOfOperand)
          needed = std::max(needed, startedWith.lookup(copy));
      }
      at(position).awaitedAfter = needed - std::exchange(awaited, needed);
    }
  }

  const Target &target;
  const LoopCounters &counters;
  ArrayRef<OpAccesses> ops;
  VmemMap &vmem;
  Placement &placement;
  std::vector<Load> loads;
  Schedule schedule;
  /// For each storage, the positions of the ops that write to it.
  DenseMap<Value, SmallVector<size_t, 2>> writersOf;
  /// The two positions of each loop and branch, the outer ones first.
  llvm::MapVector<Operation *, Extent> extents;
};

} // namespace

void planPrefetches(const Target &target, const LoopCounters &counters,
                    ArrayRef<OpAccesses> ops, VmemMap &vmem,
                    Placement &placement) {
  Prefetcher(target, counters, ops, vmem, placement).run();
}

} // namespace tpuc

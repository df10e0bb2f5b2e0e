/// The fastest blocks for one kernel may be slow for the program. Large blocks
/// drive temporaries out of VMEM, and a kernel that the cores share out in its
/// own way forces its temporaries through HBM, since one core cannot read
/// another's VMEM. So the VMEM budget and the number of cores are only limits,
/// and a few plans within them are estimated for the whole program.
///
/// A plan has a number of cores and a cap on the blocks:
///
/// 1. Each kernel gets a dimension to share out, if possible the same as its
///    neighbours have. A kernel that is faster on its own, with all cores and
///    all its tensors in HBM, drops out.
/// 2. The blocks are searched under the cap, and the temporaries get the VMEM
///    that those blocks leave.
/// 3. The blocks are searched again, now that it is known which tensors are in
///    VMEM. They may grow beyond the cap into room that is still free.
///
/// The caps are powers of two, so a higher limit only adds plans to those that
/// a lower limit has.

#include "compiler/fusion/Residency.h"

#include "compiler/analysis/VmemMap.h"
#include "compiler/ir/LayerTag.h"

namespace tpuc {

/// The largest power of two below `limit`, or 0.
static int64_t powerOfTwoBelow(int64_t limit) {
  return static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(std::max<int64_t>(limit - 1, 0)));
}

BlockSearch &BlockSearches::within(const Allowance &allowance) {
  Variant &variant = variants[{allowance.budgetBytes, allowance.cores}];
  if (!variant.search) {
    variant.target = target;
    variant.target.cores = allowance.cores;
    variant.target.vmem.kernelBudgetMib =
        static_cast<double>(allowance.budgetBytes) / 0x1p20;
    variant.search.emplace(variant.target, rank, plans);
  }
  return *variant.search;
}

const BlockSearch::Result &BlockSearches::best(const Group &group,
                                               Allowance allowance) {
  // Go down from the whole budget, and search only where the blocks found so
  // far are too large.
  int64_t wanted =
      std::exchange(allowance.budgetBytes, target.kernelBudgetBytes());
  const BlockSearch::Result *found =
      &within(allowance).best(group, allowance.splitDim);
  while (found->fits() && found->vmemBytes > wanted) {
    allowance.budgetBytes = powerOfTwoBelow(found->vmemBytes);
    const BlockSearch::Result &smaller =
        within(allowance).best(group, allowance.splitDim);
    if (!smaller.fits())
      break;
    found = &smaller;
  }
  return *found;
}

namespace {

/// A plan with smaller blocks leaves more room for prefetching, which the
/// estimates do not count. So it wins unless it is slower by more than this.
constexpr double toleratedLoss = 0.005;

struct Plan {
  std::vector<Allowance> allowances;
  /// For each temporary, the bytes that it takes of each core's VMEM, or
  /// nothing if it is in HBM.
  std::vector<std::optional<int64_t>> rooms;
  double cycles = std::numeric_limits<double>::infinity();
  /// The most that any kernel's blocks took before they could grow.
  int64_t blockBytes = 0;
};

class Planner {
public:
  Planner(const Target &target, Temporaries &program, BlockSearches &searches)
      : target(target), kernels(program.kernels),
        temporaries(program.temporaries), positionCount(program.positionCount),
        searches(searches) {}

  std::vector<Allowance> run() {
    Plan best;
    for (int64_t cores = target.cores; cores > 0;
         cores = powerOfTwoBelow(cores))
      if (Plan plan = chooseCap(shareOut(cores));
          plan.cycles < best.cycles || best.allowances.empty())
        best = plan;
    for (size_t number = 0; number < kernels.size(); ++number)
      groupOf(number, best);
    return best.allowances;
  }

private:
  /// The kernel's group, with its tensors where the plan has them.
  const Group &groupOf(size_t number, const Plan &plan) {
    Temporaries::Kernel &kernel = kernels[number];
    for (auto [buffer, temporary] :
         llvm::zip(kernel.group.buffers, kernel.temporaryOfBuffer))
      buffer.isResident = temporary >= 0 && plan.rooms[temporary];
    return kernel.group;
  }

  const BlockSearch::Result &search(size_t number, const Plan &plan) {
    return searches.best(groupOf(number, plan), plan.allowances[number]);
  }

  /// If the cores share out `dim`, each has the same part of every so many
  /// elements of the buffer's tensor. It is 0 if they do not divide the tensor.
  static int64_t periodOf(const Group::Buffer &buffer, int64_t dim) {
    const Axis *axis = dim < 0 ? nullptr : buffer.access.plainAxisOf(dim);
    return axis ? std::max<int64_t>(axis->stride * axis->size, 0) : 0;
  }

  /// Chooses the dimension that agrees with the most bytes of temporaries.
  /// `periods` has those that earlier kernels have settled. Any other temporary
  /// is best divided along its outermost dimension.
  int64_t chooseSplit(const Temporaries::Kernel &kernel, int64_t cores,
                      ArrayRef<int64_t> periods) const {
    const Group &group = kernel.group;
    int64_t best = -1, bestBytes = 0;
    for (int64_t dim = 0; dim < std::ssize(group.extents); ++dim) {
      if (group.kinds[dim] != Group::DimKind::Parallel ||
          group.extents[dim] % cores != 0)
        continue;
      int64_t bytes = 0;
      for (auto [buffer, number] :
           llvm::zip(group.buffers, kernel.temporaryOfBuffer))
        if (number >= 0 &&
            periodOf(buffer, dim) == (periods[number] > 0
                                          ? periods[number]
                                          : temporaries[number].elements))
          bytes += temporaries[number].bytes;
      if (bytes > bestBytes)
        std::tie(best, bestBytes) = std::pair(dim, bytes);
    }
    return best;
  }

  /// The room that a temporary would take, if the cores can hold it at all.
  std::optional<int64_t> roomOf(const Temporaries::Temporary &temporary,
                                const Plan &plan, int64_t cores) const {
    if (target.cores > 1 && cores > 1 && !temporary.isOnlyInGroups)
      return std::nullopt;
    llvm::SmallSetVector<int64_t, 2> periods;
    for (auto [kernel, buffer] : temporary.uses) {
      const Allowance &allowance = plan.allowances[kernel];
      if (allowance.cores != cores)
        return std::nullopt;
      periods.insert(
          periodOf(kernels[kernel].group.buffers[buffer], allowance.splitDim));
    }
    if (cores > 1 && (periods.size() != 1 || periods[0] == 0))
      return std::nullopt;
    int64_t bytes = cores > 1 && periods[0] == temporary.elements
                        ? temporary.bytes / cores
                        : temporary.bytes;
    return bytes < target.vmemBytes() ? std::optional(bytes) : std::nullopt;
  }

  /// Step 1. The plan has every temporary in VMEM that could be there alone.
  Plan shareOut(int64_t cores) {
    Plan apart = {std::vector(kernels.size(), Allowance::ofWhole(target)),
                  std::vector<std::optional<int64_t>>(temporaries.size())};
    Plan plan = apart;
    Shape periods(temporaries.size());
    for (auto [kernel, allowance] : llvm::zip(kernels, plan.allowances)) {
      allowance.cores = cores;
      allowance.splitDim = cores > 1 && kernel.runs > 0
                               ? chooseSplit(kernel, cores, periods)
                               : -1;
      for (auto [buffer, number] :
           llvm::zip(kernel.group.buffers, kernel.temporaryOfBuffer))
        if (number >= 0 && periods[number] == 0)
          periods[number] = periodOf(buffer, allowance.splitDim);
    }
    auto findRooms = [&] {
      for (auto [room, temporary] : llvm::zip(plan.rooms, temporaries))
        room = roomOf(temporary, plan, cores);
    };
    findRooms();
    if (target.cores == 1)
      return plan;
    for (size_t number = 0; number < kernels.size(); ++number)
      if (kernels[number].runs > 0 &&
          search(number, apart).cycles + lossOfNeighbours(number, plan) <
              search(number, plan).cycles)
        plan.allowances[number] = apart.allowances[number];
    findRooms();
    return plan;
  }

  /// About how many cycles the other kernels lose if this one's temporaries go
  /// to HBM. Each must move them, and waits for HBM before or after its work.
  double lossOfNeighbours(size_t number, const Plan &plan) const {
    double cycles = 0;
    for (int64_t temporary : kernels[number].temporaryOfBuffer)
      if (temporary >= 0 && plan.rooms[temporary])
        cycles += target.cyclesOfNs(target.hbm.latencyNs) +
                  static_cast<double>(temporaries[temporary].bytes) /
                      target.sustainedHbmBytesPerCycle() / 2;
    return cycles;
  }

  Plan chooseCap(const Plan &start) {
    Plan best = start;
    double least = best.cycles;
    for (int64_t cap = target.kernelBudgetBytes(); cap > 0;) {
      Plan plan = fit(start, cap);
      least = std::min(least, plan.cycles);
      if (plan.cycles <= least * (1 + toleratedLoss))
        best = plan;
      // Smaller blocks can help no further once they take little of VMEM.
      if (plan.blockBytes > cap || plan.blockBytes <= target.vmemBytes() / 8)
        break;
      cap = powerOfTwoBelow(plan.blockBytes);
    }
    return best;
  }

  /// Steps 2 and 3.
  Plan fit(Plan plan, int64_t cap) {
    Shape blockBytes(positionCount);
    for (auto [number, kernel] : llvm::enumerate(kernels)) {
      if (kernel.runs == 0)
        continue;
      plan.allowances[number].budgetBytes = cap;
      blockBytes[kernel.position] = search(number, plan).vmemBytes;
      plan.blockBytes = std::max(plan.blockBytes, blockBytes[kernel.position]);
    }

    VmemMap vmem(target.vmemBytes(), blockBytes);
    SmallVector<VmemMap::Request> requests;
    SmallVector<std::optional<int64_t> *> requesters;
    for (auto [temporary, room] : llvm::zip(temporaries, plan.rooms)) {
      if (!room)
        continue;
      requesters.push_back(&room);
      requests.push_back({*room, temporary.first, temporary.last});
      for (auto [kernel, buffer] : temporary.uses)
        requests.back().savedBytes +=
            kernels[kernel].runs *
            bytesOf(kernels[kernel].group.buffers[buffer]);
    }
    for (auto [room, address] :
         llvm::zip(requesters, vmem.reserveAll(requests)))
      if (!address)
        room->reset();

    plan.cycles = 0;
    double runs = 0;
    for (auto [number, kernel] : llvm::enumerate(kernels)) {
      if (kernel.runs == 0)
        continue;
      // Half of the free room stays free for prefetching.
      int64_t room = vmem.roomForBlocks(kernel.position);
      plan.allowances[number].budgetBytes =
          std::min({std::max(cap, room / 2), room, target.kernelBudgetBytes()});
      // In a folded model, one layer stands for those that were taken out.
      double own =
          kernel.runs *
          real(LayerTag::of(kernel.op.getLoc()).value_or(LayerTag()).copies);
      plan.cycles += own * search(number, plan).cycles;
      runs += own;
    }
    // Only a program that runs on one core needs no barriers.
    if (llvm::any_of(plan.allowances, [](const Allowance &allowance) {
          return allowance.cores > 1;
        }))
      plan.cycles += runs * static_cast<double>((target.cores - 1) *
                                                target.dma.startupCycles);
    return plan;
  }

  static double bytesOf(const Group::Buffer &buffer) {
    auto bytes = static_cast<double>(elementBytesOf(buffer.element));
    for (const Axis &axis : buffer.access.axes)
      bytes *= static_cast<double>(axis.size);
    return bytes;
  }

  const Target &target;
  MutableArrayRef<Temporaries::Kernel> kernels;
  ArrayRef<Temporaries::Temporary> temporaries;
  size_t positionCount;
  BlockSearches &searches;
};

} // namespace

std::vector<Allowance> planResidency(const Target &target, Temporaries &program,
                                     BlockSearches &searches) {
  return Planner(target, program, searches).run();
}

} // namespace tpuc

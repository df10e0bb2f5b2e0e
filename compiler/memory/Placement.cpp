/// Allocates the temporaries of a program. Each lives from the first op that
/// uses it to the last, and stays in one place for all that time.
///
/// VMEM goes first to the temporaries that save the most traffic for the room
/// and the time that they take, which are the short-lived ones. The others go
/// to a scratch buffer in HBM. For example, with 100 MiB above the blocks:
///
///   call           allocates
///   a = f(x)       a, 60 MiB, in HBM: it would keep b out for longer
///   b = g(a)       b, 60 MiB, in VMEM
///   c = h(b)       c, 30 MiB, in VMEM
///   d = k(c, a)
///
/// With several cores, a temporary can be in VMEM only if no two cores touch
/// the same element of it. Each core then holds just its own share.
///
/// CMEM, if there is any, is given out in the same way to those that are left.
/// Whatever VMEM is left is used for prefetching. A dump says itself what goes
/// where, and what is copied when.

#include "compiler/memory/Placement.h"

#include "compiler/analysis/Arena.h"
#include "compiler/analysis/Updates.h"
#include "compiler/ir/Schedule.h"
#include "compiler/memory/BackgroundCopies.h"
#include "compiler/memory/Prefetch.h"
#include "compiler/memory/TensorUses.h"

namespace tpuc {
namespace {

/// All that the program does with one storage.
struct Life {
  size_t first = 0, last = 0;
  SmallVector<std::pair<const OpAccesses *, const OpAccesses::Tensor *>> uses;

  bool needsHbm() const {
    return llvm::any_of(uses, [](auto use) { return use.second->needsHbm; });
  }
};

class Placer {
public:
  Placer(const SymbolTable &kernels, ArrayRef<Operation *> program,
         const DenseMap<Value, StringAttr> &buffers,
         const StoredLayouts &layouts)
      : target(targetOf(kernels.getOp())),
        schedule(Schedule::of(kernels.getOp())),
        ops(OpAccesses::of(kernels, program)), buffers(buffers),
        layouts(layouts),
        backgroundCopies(BackgroundCopy::findAll(kernels, ops, layouts)),
        vmem(
            target.vmemBytes(),
            llvm::map_to_vector<6>(ops, std::mem_fn(&OpAccesses::blockBytes))) {
    for (auto [position, accesses] : llvm::enumerate(ops)) {
      placement.atOps.try_emplace(accesses.op);
      for (const OpAccesses::Tensor &tensor : accesses.tensors) {
        Life &life =
            lives.try_emplace(tensor.storage, Life{position}).first->second;
        life.last = position;
        life.uses.emplace_back(&accesses, &tensor);
      }
      // Other chips may write the result of a small collective at any time
      // after the launch, so it is allocated from the start.
      if (auto call = dyn_cast<kernel::CallOp>(accesses.op);
          call && call.getLandsAnyTime())
        lives[storageOf(call->getResult(0))].first = 0;
    }
    for (const BackgroundCopy &copy : backgroundCopies)
      for (Value tensor : {copy.source, copy.dest})
        lives[tensor].last = std::max(lives[tensor].last, copy.last);
  }

  Placement run(const LoopCounters &counters, bool atLoad) && {
    allocateHost();
    if (schedule.usesVmemResidency && !atLoad) {
      if (schedule.preloadsOperand && target.cores == 1)
        preload();
      allocateVmem();
      allocateCmem();
      // Prefetches share a semaphore with the copies in the background.
      if (!schedule.obeysDump ||
          (target.cores > 1 &&
           llvm::none_of(backgroundCopies,
                         std::bind_front(&Placer::canTransfer, this))))
        planPrefetches(target, counters, ops, vmem, placement);
      // Move everything down, so that the highest address in use tells how much
      // VMEM the program needs.
      int64_t slack = vmem.slackBytes();
      for (auto &[tensor, place] : placement.temporaries)
        place.offset -= place.space == Space::Vmem ? slack : 0;
      for (Placement::Copy &copy : placement.copies)
        copy.place.offset -= slack;
    }
    allocateScratch();
    startBackgroundCopies();
    if (!atLoad) {
      warnOfOtherSpaces();
      recordTensorUses(ops, buffers, placement);
    }
    return std::move(placement);
  }

private:
  /// How the cores would hold a temporary in their VMEMs, if they can.
  std::optional<Shares> shareOut(Value tensor, const Life &life) const {
    // What a dump puts into VMEM has fitted there, but we may leave wider gaps.
    int64_t bytes =
        schedule.obeysDump ? byteSizeOf(tensor) : layouts.bytesOf(tensor);
    // Every core stores a box for itself.
    bool isEverywhere = llvm::all_of(life.uses, [](auto use) {
      return !use.second->writes || isa<kernel::BoxOp>(use.first->op);
    });
    if (target.cores == 1 || isEverywhere)
      return Shares{1, bytes, {{0, bytes}}};

    std::vector<Footprint> footprints;
    for (auto [accesses, use] : life.uses) {
      if (use->footprint)
        footprints.push_back(use->window == tensor
                                 ? *use->footprint
                                 : use->footprint->widenedTo(tensor));
      else if (!isa<kernel::ControlOp>(accesses->op))
        return std::nullopt;
    }
    Shares shares = Shares::around(
        target, tensor, llvm::to_vector(llvm::make_pointer_range(footprints)));
    return shares.areDisjoint() ? std::optional(shares) : std::nullopt;
  }

  bool mayGoTo(Space space, Value tensor) const {
    return !buffers.contains(tensor) &&
           !placement.temporaries.contains(tensor) &&
           layouts.spaceOf(tensor).value_or(space) == space;
  }

  /// What a dump asks for comes before all else.
  VmemMap::Request requestFor(Value tensor, int64_t bytes) {
    const Life &life = lives[tensor];
    VmemMap::Request request = {bytes, life.first, life.last};
    for (auto [accesses, use] : life.uses)
      if (use->footprint)
        request.savedBytes += accesses->runs * use->footprint->movedBytes;
    request.isRequired = layouts.spaceOf(tensor).has_value();
    return request;
  }

  /// Offloaded tensors live until the backward pass, so each has its own room.
  void allocateHost() {
    int64_t end = 0;
    for (Value tensor : llvm::make_first_range(lives))
      if (layouts.spaceOf(tensor) == Space::Host) {
        placement.temporaries[tensor] = {Space::Host, end};
        end += roundUp(byteSizeOf(tensor), VmemMap::alignmentBytes);
      }
  }

  void allocateVmem() {
    SmallVector<std::pair<Value, Shape>> candidates;
    SmallVector<VmemMap::Request> requests;
    auto decline = [&](Value tensor, const Twine &reason) {
      explainPlacement(
          lives[tensor].uses.front().first->op, tensor,
          (target.cmemBytes() > 0 ? "is not in VMEM: " : "goes to HBM: ") +
              reason);
    };
    for (const auto &[tensor, life] : lives) {
      if (!mayGoTo(Space::Vmem, tensor))
        continue;
      if (life.needsHbm()) {
        decline(tensor, "a look-up, a collective or a custom kernel addresses "
                        "it there");
      } else if (std::optional<Shares> shares = shareOut(tensor, life)) {
        candidates.emplace_back(tensor, shares->skippedBytes());
        requests.push_back(requestFor(tensor, shares->roomBytes()));
      } else {
        decline(tensor, "two cores use the same part of it, and one core "
                        "cannot read another's VMEM");
      }
    }
    for (auto [candidate, address] :
         llvm::zip(candidates, vmem.reserveAll(requests))) {
      if (address)
        placement.temporaries[candidate.first] = {Space::Vmem, *address,
                                                  candidate.second};
      else
        decline(candidate.first,
                "for some of its life, the kernels' blocks and tensors that "
                "gain more leave no gap in VMEM that is large enough");
    }
  }

  /// Only the blocks of kernels can come from CMEM, or go there.
  void allocateCmem() {
    auto isInBlocks = [](auto use) {
      return isa<kernel::CallOp, kernel::ControlOp>(use.first->op) &&
             !use.second->needsHbm && !use.second->isWhole;
    };
    SmallVector<Value> candidates;
    SmallVector<VmemMap::Request> requests;
    auto decline = [&](Value tensor, const Twine &reason) {
      if (target.cmemBytes() > 0 || layouts.spaceOf(tensor))
        explainPlacement(lives[tensor].uses.front().first->op, tensor,
                         "is not in CMEM: " + reason);
    };
    for (const auto &[tensor, life] : lives) {
      if (!mayGoTo(Space::Cmem, tensor))
        continue;
      if (target.cmemBytes() == 0) {
        decline(tensor,
                "this target has none; the dump may be of another chip");
      } else if (!llvm::all_of(life.uses, isInBlocks)) {
        decline(
            tensor,
            "a look-up, a collective or a custom kernel addresses it in HBM");
      } else {
        candidates.push_back(tensor);
        requests.push_back(requestFor(tensor, layouts.bytesOf(tensor)));
      }
    }
    VmemMap cmem(target.cmemBytes(), Shape(ops.size()));
    for (auto [tensor, address] :
         llvm::zip(candidates, cmem.reserveAll(requests))) {
      if (address)
        placement.temporaries[tensor] = {Space::Cmem, *address};
      else
        decline(tensor,
                "other tensors leave no gap there that is large enough");
    }
  }

  /// DMA cannot copy within HBM, and a core's VMEM is of no use to the others.
  /// So such a copy stays a kernel.
  bool canTransfer(const BackgroundCopy &copy) const {
    Space from = placement.temporaries.lookup(copy.source).space;
    Space to = placement.temporaries.lookup(copy.dest).space;
    return (from != Space::Hbm || to != Space::Hbm) &&
           (target.cores == 1 || (isShared(from) && isShared(to)));
  }

  /// Transfers finish in order, so a wait for one is a wait for all before it.
  void startBackgroundCopies() {
    std::map<size_t, int64_t> neededAfter;
    int64_t started = 0, awaited = 0;
    for (const BackgroundCopy &copy : backgroundCopies) {
      if (!canTransfer(copy))
        continue;
      placement.atOps[ops[copy.first].op].copiesFromByte =
          copy.sourceOffsetBytes;
      neededAfter[copy.last] = ++started;
    }
    for (auto [position, needed] : neededAfter) {
      Placement::AtOp &at = placement.atOps[ops[position].op];
      at.sharesTransfers = needed > awaited;
      at.awaitedAfter = std::max<int64_t>(needed - awaited, 0);
      awaited += at.awaitedAfter;
    }
  }

  void warnOfOtherSpaces() const {
    int64_t count = 0, bytes = 0;
    for (Value tensor : llvm::make_first_range(lives)) {
      Space space = placement.temporaries.lookup(tensor).space;
      if (layouts.spaceOf(tensor).value_or(space) != space) {
        ++count;
        bytes += byteSizeOf(tensor);
      }
    }
    if (count > 0)
      emitWarning(ops.front().op->getParentOp()->getParentOp()->getLoc())
          << count << " of the tensors that the dump keeps on the chip, with "
          << spellBytes(bytes)
          << " in all, are in HBM here, which may cost time; --explain says "
             "why";
  }

  /// Gives the other temporaries their places in HBM, first fit.
  void allocateScratch() {
    std::vector<SmallVector<Value, 2>> born(ops.size()), dying(ops.size());
    for (const auto &[tensor, life] : lives) {
      if (buffers.contains(tensor) || placement.temporaries.contains(tensor))
        continue;
      // A tensor that is read without having been written may be prefetched at
      // any time.
      auto [firstOp, firstUse] = life.uses.front();
      bool isUnset = isa<kernel::CallOp>(firstOp->op) && !firstUse->writes;
      born[isUnset ? 0 : life.first].push_back(tensor);
      dying[life.last].push_back(tensor);
    }
    auto roomFor = [&](Value tensor) {
      return roundUp(std::max<int64_t>(layouts.bytesOf(tensor), 1),
                     VmemMap::alignmentBytes);
    };
    Arena scratch(0, INT64_MAX);
    // The first of the calls during which the most is alive.
    size_t fullest = 0;
    int64_t mostBytes = 0;
    for (auto [position, accesses] : llvm::enumerate(ops)) {
      for (Value tensor : born[position])
        placement.temporaries[tensor].offset =
            scratch.allocate(roomFor(tensor)).value_or(0);
      placement.atOps[accesses.op].liveScratchBytes = scratch.takenBytes();
      if (isa<kernel::CallOp>(accesses.op) &&
          scratch.takenBytes() > mostBytes) {
        fullest = position;
        mostBytes = scratch.takenBytes();
      }
      for (Value tensor : dying[position])
        scratch.release(placement.temporaries[tensor].offset);
    }
    placement.scratchBytes = scratch.peakBytes();
    for (const auto &tensors : ArrayRef(born).take_front(fullest + 1))
      for (Value tensor : tensors)
        if (lives[tensor].last >= fullest)
          placement.temporaries[tensor].bytesAtPeak = roomFor(tensor);
  }

  /// Whether XLA could copy this operand of a matrix product in advance. Its
  /// values must exist before the program starts, and the call must read all of
  /// them. Only a plain matrix that fills its tiles is copied.
  bool canPreload(const OpAccesses::Tensor &use) const {
    const Life &life = lives.find(use.storage)->second;
    return use.window == use.storage && buffers.contains(use.storage) &&
           shapeOf(use.storage).size() == 2 &&
           layouts.bytesOf(use.storage) == byteSizeOf(use.storage) &&
           !life.needsHbm() && !isDonated(use.storage) &&
           llvm::none_of(life.uses,
                         [](auto other) { return other.second->writes; }) &&
           productOf(use.footprint->boxes.front().extents) ==
               productOf(shapeOf(use.storage));
  }

  /// Imitates XLA, which copies one matmul operand into VMEM before the program
  /// starts. It is the largest that leaves room for the kernel budget, or the
  /// first of several that are equally large.
  void preload() {
    Value largest;
    for (const OpAccesses &accesses : ops) {
      auto call = dyn_cast<kernel::CallOp>(accesses.op);
      if (!call || !call.getMultipliesMatrices())
        continue;
      for (const OpAccesses::Tensor &use : accesses.tensors)
        if (canPreload(use) &&
            byteSizeOf(use.storage) <=
                target.vmemBytes() - target.kernelBudgetBytes() &&
            (!largest || byteSizeOf(use.storage) > byteSizeOf(largest)))
          largest = use.storage;
    }
    if (!largest)
      return;
    if (std::optional<int64_t> address =
            vmem.reserve({byteSizeOf(largest), 0, lives[largest].last})) {
      placement.preloaded = largest;
      placement.temporaries[largest] = {Space::Vmem, *address};
    }
  }

  const Target &target;
  Schedule schedule;
  std::vector<OpAccesses> ops;
  const DenseMap<Value, StringAttr> &buffers;
  const StoredLayouts &layouts;
  std::vector<BackgroundCopy> backgroundCopies;
  VmemMap vmem;
  llvm::MapVector<Value, Life> lives;
  Placement placement;
};

} // namespace

Placement Placement::plan(const SymbolTable &kernels,
                          const LoopCounters &counters,
                          ArrayRef<Operation *> ops,
                          const DenseMap<Value, StringAttr> &buffers,
                          const StoredLayouts &layouts, bool atLoad) {
  return Placer(kernels, ops, buffers, layouts).run(counters, atLoad);
}

} // namespace tpuc

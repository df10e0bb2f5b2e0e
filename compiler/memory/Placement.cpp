/// Allocates temporaries, and decides what to prefetch, in one pass over the
/// program. It works like linear-scan register allocation, with VMEM as the
/// registers and a scratch buffer in HBM as the stack.
///
/// The bottom of VMEM is reserved for the blocks of the kernel that needs the
/// most. Each temporary is allocated, first fit, in the rest of VMEM when it is
/// first used, and is freed after its last use. If it does not fit at that
/// moment, it goes to HBM for its whole life. Nothing is ever evicted.
///
/// For example, with 100 MiB of VMEM above the blocks:
///
///   call           allocates                     frees afterwards
///   a = f(x)       a, 60 MiB, in VMEM
///   b = g(a)       b, 60 MiB, in HBM             a
///   c = h(b, w)    c, 30 MiB, where a was        b
///
/// VMEM that no temporary needs is used to hide loads. If g keeps the MXUs busy
/// and leaves HBM idle, the weight w is copied into VMEM while g runs, and h
/// reads that copy. Likewise, the inputs that a loop only reads are copied
/// once, before its first trip.

#include "compiler/memory/Placement.h"

#include "compiler/analysis/Arena.h"
#include "compiler/analysis/BlockPlaces.h"
#include "compiler/analysis/Updates.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {

Value storageOf(Value tensor) {
  while (true) {
    if (auto view = tensor.getDefiningOp<kernel::ViewOp>())
      tensor = view.getSource();
    else if (auto call = tensor.getDefiningOp<kernel::CallOp>())
      tensor = call.getDests()[cast<OpResult>(tensor).getResultNumber()];
    else if (auto control = tensor.getDefiningOp<kernel::ControlOp>())
      tensor = control.getState()[cast<OpResult>(tensor).getResultNumber()];
    else
      return tensor;
  }
}

namespace {

constexpr int64_t alignmentBytes = 512;

int64_t allocatedBytesOf(Value tensor) {
  return roundUp(std::max<int64_t>(byteSizeOf(tensor), 1), alignmentBytes);
}

llvm::SmallSetVector<Value, 8> storagesOf(Operation *op) {
  llvm::SmallSetVector<Value, 8> storages;
  for (ValueRange values :
       {ValueRange(op->getOperands()), ValueRange(op->getResults())})
    for (Value value : values)
      if (isa<RankedTensorType>(value.getType()))
        storages.insert(storageOf(value));
  return storages;
}

/// As in "fc.weight f32[64,8] (2 KiB)". Only arguments have names.
std::string describeTensor(Value tensor) {
  StringAttr name;
  if (auto argument = dyn_cast<BlockArgument>(tensor))
    name =
        cast<func::FuncOp>(argument.getOwner()->getParentOp())
            .getArgAttrOfType<StringAttr>(argument.getArgNumber(), attr::name);
  return (name ? name.str() + " " : "") +
         tpusim::TensorType{elementTypeOf(tensor.getType()),
                            shapeOf(tensor).vec()}
             .str() +
         " (" + spellBytes(byteSizeOf(tensor)) + ")";
}

MemRefType blockTypeOf(kernel::FuncOp function, size_t block) {
  return cast<MemRefType>(function.getBlockArgument(block).getType());
}

class Placer {
public:
  /// Finds each tensor's last use, the tensors that must stay in HBM, and the
  /// part of VMEM that the kernels' blocks leave free.
  Placer(const Target &target, const SymbolTable &kernels,
         ArrayRef<Operation *> ops, const DenseMap<Value, StringAttr> &buffers,
         bool atLoad)
      : target(target), kernels(kernels), ops(ops), buffers(buffers),
        schedule(Schedule::of(kernels.getOp())),
        usesVmem(schedule.usesVmemResidency && !atLoad), vmem(0, 0) {
    int64_t blockBytes = 0;
    for (auto [position, op] : llvm::enumerate(ops)) {
      placement.atOps.try_emplace(op);
      for (Value tensor : storagesOf(op))
        lastUse[tensor] = position;
      auto call = dyn_cast<kernel::CallOp>(op);
      if (!call)
        continue;
      kernel::FuncOp function = kernelOf(call);
      blockBytes = std::max(blockBytes, bytesIn(Space::Vmem, target, function));
      // A body that copies from a tensor itself addresses it in HBM. Operands
      // that go to SMEM stay in HBM too, because a timing-only run keeps their
      // values only there.
      for (size_t i = 0; i < function.getBlocks().size(); ++i)
        if (std::optional<size_t> tensor = function.getTensorOf(i);
            tensor && spaceOf(blockTypeOf(function, i)) != Space::Vmem)
          keptInHbm.insert(storageOf(call.getOperand(*tensor)));
      for (int64_t block : function.getKeptInHbm())
        if (std::optional<size_t> tensor = function.getTensorOf(block))
          keptInHbm.insert(storageOf(call.getOperand(*tensor)));
    }
    // Otherwise the arena stays empty, and every temporary goes to HBM.
    if (usesVmem)
      vmem = Arena(roundUp(blockBytes, alignmentBytes), target.vmemBytes());
  }

  Placement run() && {
    if (schedule.preloadsOperand)
      preload();
    for (Operation *op : ops)
      // Other chips may write the result of a small collective at any time
      // after the launch, so it is allocated from the start.
      if (auto call = dyn_cast<kernel::CallOp>(op);
          call && call.getLandsAnyTime())
        if (Value dest = storageOf(op->getResult(0)); !buffers.contains(dest))
          placement.temporaries[dest] = allocate(dest, op);
    for (auto [position, op] : llvm::enumerate(ops)) {
      llvm::SmallSetVector<Value, 8> tensors = storagesOf(op);
      for (Value tensor : tensors)
        if (!buffers.contains(tensor) &&
            !placement.temporaries.contains(tensor))
          placement.temporaries[tensor] = allocate(tensor, op);
      if (auto call = dyn_cast<kernel::CallOp>(op))
        visit(call, ops.drop_front(position + 1));
      else if (auto control = dyn_cast<kernel::ControlOp>(op))
        visit(control);

      for (Value tensor : tensors)
        if (auto place = placement.temporaries.find(tensor);
            place != placement.temporaries.end() && lastUse[tensor] == position)
          (place->second.space == Space::Vmem ? vmem : scratch)
              .release(place->second.offset);
    }
    placement.scratchBytes = scratch.peakBytes();
    return std::move(placement);
  }

private:
  /// Plans the prefetches that run during `call`, and frees the copies that
  /// were prefetched for it. Only a call that follows directly, in the same
  /// basic block, is certain to run next, so only that one is prefetched for.
  void visit(kernel::CallOp call, ArrayRef<Operation *> later) {
    Placement::AtOp &memory = placement.atOps[call];
    memory.liveScratchBytes = scratch.takenBytes();
    memory.usable = copies;
    Placement::Copies prefetched = std::exchange(forNextCall, {});
    const auto *next =
        llvm::find_if(later, llvm::IsaPred<kernel::CallOp, kernel::ControlOp>);
    if (next != later.end() && isa<kernel::CallOp>(*next) &&
        (*next)->getBlock() == call->getBlock()) {
      forNextCall = memory.fetched =
          prefetch(call, cast<kernel::CallOp>(*next));
      // Keep a copy that the next call reads too, unless the tensor is donated
      // and so may be overwritten.
      for (Value tensor : storagesOf(*next)) {
        if (auto *kept = prefetched.find(tensor);
            kept != prefetched.end() && !isDonated(tensor)) {
          forNextCall.insert(*kept);
          prefetched.erase(kept);
        }
      }
    }
    release(prefetched);
  }

  /// Copies the inputs that a loop only reads into VMEM when the loop is
  /// entered, and frees them when it is left. They may fill up to half of the
  /// VMEM beyond the kernel budget, which leaves room for the loop's
  /// temporaries.
  void visit(kernel::ControlOp control) {
    Placement::Copies &fetched = placement.atOps[control].fetched;
    if (!entered.insert(control).second)
      return release(fetched);
    if (!control.getRepeats())
      return;
    for (Value tensor : llvm::map_range(control.getCaptured(), storageOf)) {
      if (!buffers.contains(tensor) || keptInHbm.contains(tensor) ||
          placement.temporaries.contains(tensor) || copies.contains(tensor))
        continue;
      if (2 * (vmem.takenBytes() + byteSizeOf(tensor)) >
              target.vmemBytes() - target.kernelBudgetBytes() ||
          !makeCopy(tensor, fetched))
        decline(control, tensor,
                "is read from HBM on every trip: a loop's inputs may fill only "
                "half of the VMEM beyond the kernel budget");
    }
  }

  /// Allocates a copy of `tensor` in VMEM and records it in `fetched`. Returns
  /// false if there is no room.
  bool makeCopy(Value tensor, Placement::Copies &fetched) {
    std::optional<int64_t> address = vmem.allocate(allocatedBytesOf(tensor));
    if (address)
      copies[tensor] = fetched[tensor] = *address;
    return address.has_value();
  }

  void release(const Placement::Copies &fetched) {
    for (auto [tensor, address] : fetched) {
      vmem.release(address);
      copies.erase(tensor);
    }
  }

  kernel::FuncOp kernelOf(kernel::CallOp call) const {
    return kernels.lookup<kernel::FuncOp>(call.getCallee());
  }

  /// Explains a choice about one of the tensors of `op`.
  void decline(Operation *op, Value tensor, const Twine &choice) const {
    auto call = dyn_cast<kernel::CallOp>(op);
    if (usesVmem && wantsExplanations(op))
      explain(
          op, "placement",
          (call ? "'" + call.getLabel().str() + "'" : "a loop or a branch") +
              ": " + describeTensor(tensor) + " " + choice);
  }

  /// `op` is the first to use the tensor.
  Placement::Place allocate(Value tensor, Operation *op) {
    int64_t bytes = allocatedBytesOf(tensor);
    if (keptInHbm.contains(tensor))
      decline(op, tensor,
              "goes to HBM: a look-up, a collective or a custom kernel "
              "addresses it there");
    else if (std::optional<int64_t> address = vmem.allocate(bytes))
      return {Space::Vmem, *address};
    else
      decline(op, tensor, "goes to HBM: " + describeRoom());
    return {Space::Hbm, scratch.allocate(bytes).value_or(0)};
  }

  std::string describeRoom() const {
    return spellBytes(vmem.capacityBytes() - vmem.takenBytes()) +
           " of VMEM is free above the kernels' blocks, with no gap that is "
           "large enough";
  }

  /// Estimates how many bytes can be prefetched during a call without slowing
  /// it down. That is what HBM can deliver while the MXUs work, less the call's
  /// own traffic, plus what it can deliver while the call waits for its first
  /// loads and last stores.
  double spareHbmBytes(kernel::CallOp call) const {
    double bytes = target.sustainedHbmBytesPerCycle() *
                   static_cast<double>(call.getMatrixCycles());
    for (Value tensor : llvm::map_range(call.getOperands(), storageOf))
      if (placement.temporaries.lookup(tensor).space == Space::Hbm &&
          !copies.contains(tensor))
        bytes -= static_cast<double>(byteSizeOf(tensor));
    return std::max(bytes, 0.0) + target.sustainedHbmBytesPerCycle() *
                                      target.cyclesOfNs(target.hbm.latencyNs) /
                                      2;
  }

  /// Whether a call's input can be copied into VMEM ahead of the call. Its
  /// values must exist before the program starts, and the call must read all of
  /// it, block by block.
  bool canFetchEarly(kernel::CallOp call, size_t number) const {
    Value input = call.getInputs()[number], tensor = storageOf(input);
    auto producer = input.getDefiningOp<kernel::CallOp>();
    bool isReady = isa<BlockArgument>(input) ||
                   input.getDefiningOp<arith::ConstantOp>() ||
                   (producer && producer.getAtLoad());
    return isReady && !keptInHbm.contains(tensor) &&
           !placement.temporaries.contains(tensor) &&
           productOf(kernelOf(call).getBlock(number).getSizes()) ==
               productOf(shapeOf(tensor));
  }

  /// Imitates XLA, which copies one matmul operand into VMEM before the program
  /// starts. It is the largest that leaves room for the kernel budget, or the
  /// first of several that are equally large.
  void preload() {
    Value largest;
    for (Operation *op : ops) {
      auto call = dyn_cast<kernel::CallOp>(op);
      if (!call || !call.getMultipliesMatrices())
        continue;
      for (auto [i, input] : llvm::enumerate(call.getInputs()))
        if (canFetchEarly(call, i) && !isDonated(input) &&
            byteSizeOf(input) <=
                target.vmemBytes() - target.kernelBudgetBytes() &&
            (!largest || byteSizeOf(input) > byteSizeOf(largest)))
          largest = storageOf(input);
    }
    if (std::optional<int64_t> address =
            largest ? vmem.allocate(allocatedBytesOf(largest)) : std::nullopt) {
      placement.preloaded = largest;
      placement.temporaries[largest] = {Space::Vmem, *address};
    }
  }

  /// Chooses the inputs of `next` to copy into VMEM while `current` runs, as
  /// far as VMEM has room and `current` leaves HBM bandwidth unused.
  Placement::Copies prefetch(kernel::CallOp current, kernel::CallOp next) {
    Placement::Copies fetched;
    double spare = spareHbmBytes(current);
    for (auto [i, input] : llvm::enumerate(next.getInputs())) {
      Value tensor = storageOf(input);
      auto bytes = static_cast<double>(byteSizeOf(tensor));
      if (!canFetchEarly(next, i) || copies.contains(tensor))
        continue;
      if (bytes > spare)
        decline(next, tensor,
                "is not prefetched: a cautious estimate lets only " +
                    spellBytes(std::llround(spare)) + " be fetched during '" +
                    current.getLabel() + "'");
      else if (makeCopy(tensor, fetched))
        spare -= bytes;
      else
        decline(next, tensor, "is not prefetched: " + describeRoom());
    }
    return fetched;
  }

  const Target &target;
  const SymbolTable &kernels;
  ArrayRef<Operation *> ops;
  const DenseMap<Value, StringAttr> &buffers;
  Schedule schedule;
  bool usesVmem;
  Arena vmem;
  Arena scratch{0, INT64_MAX};
  /// For each storage, the position in `ops` of its last use.
  DenseMap<Value, size_t> lastUse;
  /// All copies that exist at the current op, and those among them that were
  /// made for the next call.
  Placement::Copies copies, forNextCall;
  /// The loops and branches whose first entry in `ops` has been visited.
  DenseSet<Operation *> entered;
  DenseSet<Value> keptInHbm;
  Placement placement;
};

} // namespace

Placement Placement::plan(const Target &target, const SymbolTable &kernels,
                          ArrayRef<Operation *> ops,
                          const DenseMap<Value, StringAttr> &buffers,
                          bool atLoad) {
  return Placer(target, kernels, ops, buffers, atLoad).run();
}

} // namespace tpuc

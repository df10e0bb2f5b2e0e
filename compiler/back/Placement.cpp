#include "compiler/back/Placement.h"

#include "compiler/Schedule.h"
#include "compiler/back/Arena.h"
#include "compiler/graph/Updates.h"

namespace tpuc {

Value storageOf(Value tensor) {
  while (true) {
    if (auto view = tensor.getDefiningOp<kernel::ViewOp>())
      tensor = view.getSource();
    else if (auto call = tensor.getDefiningOp<kernel::CallOp>())
      tensor = call.getDests()[cast<OpResult>(tensor).getResultNumber()];
    else
      return tensor;
  }
}

namespace {

constexpr int64_t alignmentBytes = 512;

int64_t allocatedBytesOf(Value tensor) {
  return roundUp(std::max<int64_t>(byteSizeOf(tensor), 1), alignmentBytes);
}

class Placer {
public:
  Placer(const Target &target, const SymbolTable &kernels,
         ArrayRef<kernel::CallOp> calls,
         const DenseMap<Value, StringAttr> &buffers, bool usesVmem)
      : target(target), kernels(kernels), buffers(buffers), vmem(0, 0) {
    int64_t blockBytes = 0;
    for (kernel::CallOp call : calls) {
      placement.steps.push_back({call});
      kernel::FuncOp function = kernelOf(call);
      blockBytes = std::max(blockBytes, blockBytesOf(function));
      for (auto [i, tensor] : llvm::enumerate(call.getOperands())) {
        lastCall[storageOf(tensor)] = call;
        // A body that moves a tensor itself expects it in HBM.
        if (function.getBlock(i).getBuffers() == 0)
          keptInHbm.insert(storageOf(tensor));
      }
    }
    // One core cannot read another's VMEM.
    if (usesVmem && target.cores == 1)
      vmem = Arena(roundUp(blockBytes, alignmentBytes), target.vmemBytes());
  }

  Placement run() && {
    if (!placement.steps.empty() &&
        Schedule::of(placement.steps[0].call).preloadsOperand)
      preload();
    for (Placement::Step &step : placement.steps) {
      llvm::SmallSetVector<Value, 8> tensors;
      tensors.insert_range(llvm::map_range(step.call.getOperands(), storageOf));
      for (Value tensor : tensors)
        if (!buffers.contains(tensor) &&
            !placement.temporaries.contains(tensor))
          placement.temporaries[tensor] = allocate(tensor);
      step.liveScratchBytes = scratch.takenBytes();
      if (&step != &placement.steps.back())
        prefetch(step, *(&step + 1));

      for (Value tensor : tensors)
        if (auto place = placement.temporaries.find(tensor);
            place != placement.temporaries.end() &&
            lastCall[tensor] == step.call)
          (place->second.space == Space::Vmem ? vmem : scratch)
              .release(place->second.offset);
      for (int64_t address : llvm::make_second_range(step.prefetched))
        vmem.release(address);
    }
    placement.scratchBytes = scratch.peakBytes();
    return std::move(placement);
  }

private:
  kernel::FuncOp kernelOf(kernel::CallOp call) const {
    return kernels.lookup<kernel::FuncOp>(call.getCallee());
  }

  int64_t blockBytesOf(kernel::FuncOp function) const {
    int64_t bytes = 0;
    for (size_t i = 0; i < function.getBlocks().size(); ++i)
      bytes += function.getBlock(i).getBuffers() *
               vmemBytesOf(target, function.getBlockArgument(i).getType());
    return bytes;
  }

  Placement::Place allocate(Value tensor) {
    int64_t bytes = allocatedBytesOf(tensor);
    if (!keptInHbm.contains(tensor))
      if (std::optional<int64_t> address = vmem.allocate(bytes))
        return {Space::Vmem, *address};
    return {Space::Hbm, scratch.allocate(bytes).value_or(0)};
  }

  /// What HBM could deliver during a step beyond the step's own needs: while
  /// the MXUs work, and while its first loads and last stores are on their way.
  double spareHbmBytes(const Placement::Step &step) const {
    kernel::CallOp call = step.call;
    auto matrixCycles = call->getAttrOfType<IntegerAttr>(attr::matrixCycles);
    double bytes =
        target.sustainedHbmBytesPerCycle() *
        static_cast<double>(matrixCycles ? matrixCycles.getInt() : 0);
    for (Value tensor : llvm::map_range(call.getOperands(), storageOf))
      if (placement.temporaries.lookup(tensor).space == Space::Hbm &&
          !step.prefetched.contains(tensor))
        bytes -= static_cast<double>(byteSizeOf(tensor));
    return std::max(bytes, 0.0) + target.sustainedHbmBytesPerCycle() *
                                      target.cyclesOfNs(target.hbm.latencyNs) /
                                      2;
  }

  /// Whether a call's input has its values before the program starts, and is
  /// read whole and by blocks.
  bool canFetchEarly(kernel::CallOp call, size_t number) const {
    Value input = call.getInputs()[number], tensor = storageOf(input);
    auto producer = input.getDefiningOp<kernel::CallOp>();
    bool isReady = isa<BlockArgument>(input) ||
                   input.getDefiningOp<arith::ConstantOp>() ||
                   (producer && producer->hasAttr(attr::atLoad));
    return isReady && !keptInHbm.contains(tensor) &&
           !placement.temporaries.contains(tensor) &&
           productOf(kernelOf(call).getBlock(number).getSizes()) ==
               productOf(shapeOf(tensor));
  }

  /// Takes the largest operand of a product that fits beside a kernel's whole
  /// budget, and the first of equals.
  void preload() {
    Value largest;
    for (Placement::Step &step : placement.steps) {
      if (!step.call->hasAttr(attr::multipliesMatrices))
        continue;
      for (auto [i, input] : llvm::enumerate(step.call.getInputs()))
        if (canFetchEarly(step.call, i) && !isDonated(input) &&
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

  /// Takes the next step's weights and inputs that it reads whole, as far as
  /// the current step hides them.
  void prefetch(const Placement::Step &current, Placement::Step &next) {
    double spare = spareHbmBytes(current);
    for (auto [i, input] : llvm::enumerate(next.call.getInputs())) {
      Value tensor = storageOf(input);
      auto bytes = static_cast<double>(byteSizeOf(tensor));
      if (!canFetchEarly(next.call, i) || bytes > spare ||
          next.prefetched.contains(tensor))
        continue;
      if (std::optional<int64_t> address =
              vmem.allocate(allocatedBytesOf(tensor))) {
        next.prefetched[tensor] = *address;
        spare -= bytes;
      }
    }
  }

  const Target &target;
  const SymbolTable &kernels;
  const DenseMap<Value, StringAttr> &buffers;
  Arena vmem;
  Arena scratch{0, INT64_MAX};
  DenseMap<Value, Operation *> lastCall;
  DenseSet<Value> keptInHbm;
  Placement placement;
};

} // namespace

Placement Placement::plan(const Target &target, const SymbolTable &kernels,
                          ArrayRef<kernel::CallOp> calls,
                          const DenseMap<Value, StringAttr> &buffers,
                          bool usesVmem) {
  return Placer(target, kernels, calls, buffers, usesVmem).run();
}

} // namespace tpuc

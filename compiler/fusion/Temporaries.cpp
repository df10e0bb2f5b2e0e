#include "compiler/fusion/Temporaries.h"

#include "compiler/analysis/LoopCounters.h"
#include "compiler/analysis/Storage.h"

namespace tpuc {
namespace {

class TemporaryFinder {
public:
  LogicalResult visit(func::FuncOp graph, double runs) {
    foreseeElidedCopies(graph);
    for (Operation &op : graph.front()) {
      if (isa<kernel::ViewOp, tensor::PadOp, tensor::EmptyOp, kernel::FenceOp>(
              op) ||
          isa<arith::ArithDialect>(op.getDialect()) || findRunOffset(&op))
        continue;
      auto group = dyn_cast<kernel::GroupOp>(op);
      if (group && llvm::all_of(group.getMembers(), isRegular)) {
        if (failed(visit(group, runs)))
          return failure();
      } else if (auto control = dyn_cast<kernel::ControlOp>(op)) {
        if (failed(visit(control, runs)))
          return failure();
      } else if (!isa<func::ReturnOp>(op) || isEntry(graph)) {
        visitOther(&op);
      }
      ++found.positionCount;
    }
    return success();
  }

  Temporaries finish() && {
    for (auto &[storage, temporary] : byStorage) {
      // A constant that nothing loads gets no kernel.
      if (temporary.uses.size() == 1 && temporary.first == temporary.last) {
        Temporaries::Kernel &kernel = found.kernels[temporary.uses[0].first];
        if (kernel.op.getNumResults() == 1 && !isa<BlockArgument>(storage) &&
            kernel.group.buffers[temporary.uses[0].second].result)
          kernel.runs = 0;
        continue;
      }
      if (inHbm.contains(storage) || isa<BlockArgument>(storage) ||
          storage.getDefiningOp<arith::ConstantOp>())
        continue;
      temporary.isOnlyInGroups &= !sliced.contains(storage);
      for (auto [kernel, buffer] : temporary.uses)
        found.kernels[kernel].temporaryOfBuffer[buffer] =
            std::ssize(found.temporaries);
      found.temporaries.push_back(temporary);
    }
    return std::move(found);
  }

private:
  /// Takes it that `elide-copies` will turn each slice into an address.
  void foreseeElidedCopies(func::FuncOp graph) {
    for (auto gather : graph.getOps<kernel::GatherOp>())
      if (findRunOffset(gather))
        addSlice(gather, gather.getSource());
    for (auto scatter : graph.getOps<kernel::ScatterOp>())
      if (Value part = rootOf(scatter.getSlices());
          findRunOffset(scatter) && part.getDefiningOp<linalg::GenericOp>() &&
          byteSizeOf(part) == byteSizeOf(scatter.getSlices()))
        addSlice(part, scatter.getDest());
  }

  void addSlice(Value part, Value whole) {
    whole = rootOf(whole);
    sliced.insert(whole);
    if (part != whole)
      owners[part] = whole;
  }

  Value rootOf(Value tensor) const {
    tensor = storageOf(tensor);
    Value owner = owners.lookup(tensor);
    return owner ? rootOf(owner) : tensor;
  }

  Temporaries::Temporary &touch(Value tensor) {
    Value storage = rootOf(tensor);
    Temporaries::Temporary fresh = {productOf(shapeOf(storage)),
                                    byteSizeOf(storage), found.positionCount};
    auto &temporary = byStorage.try_emplace(storage, fresh).first->second;
    temporary.last = found.positionCount;
    return temporary;
  }

  LogicalResult visit(kernel::GroupOp op, double runs) {
    std::optional<Group> group = Group::of(op.getMembers());
    if (!group)
      return op.emitOpError("has members that cannot share a kernel");
    bool atLoad = op.getMembers().back()->hasAttr(attr::atLoad);
    for (auto [number, buffer] : llvm::enumerate(group->buffers)) {
      if (!buffer.isMoved())
        continue;
      Value tensor = buffer.update   ? buffer.update->getResult(0)
                     : buffer.result ? buffer.result
                                     : buffer.access.base;
      touch(tensor).uses.emplace_back(found.kernels.size(), number);
      if (atLoad)
        inHbm.insert(rootOf(tensor));
    }
    found.kernels.push_back({op, *group, found.positionCount, atLoad ? 0 : runs,
                             Shape(group->buffers.size(), -1)});
    return success();
  }

  LogicalResult visit(kernel::ControlOp control, double runs) {
    auto tensors = llvm::filter_to_vector(control->getOperands(), isTensor);
    for (Value tensor : tensors)
      touch(tensor);
    ++found.positionCount;
    for (func::FuncOp body : control.getFunctions()) {
      for (auto [argument, operand] :
           llvm::zip(body.getArguments(), control->getOperands()))
        if (isTensor(operand))
          owners[argument] = operand;
      if (failed(visit(body, runs * LoopCounters::likelyTripsOf(control))))
        return failure();
    }
    for (Value tensor : tensors)
      touch(tensor);
    return success();
  }

  /// A look-up moves its offsets and its slices in blocks. All else that such
  /// ops use is taken to be in HBM.
  void visitOther(Operation *op) {
    Value indexed;
    if (auto gather = dyn_cast<kernel::GatherOp>(op))
      indexed = gather.getSource();
    else if (auto scatter = dyn_cast<kernel::ScatterOp>(op))
      indexed = scatter.getDest();
    llvm::SetVector<Value> values(llvm::from_range, op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), values);
    values.insert_range(op->getResults());
    for (Value tensor : llvm::make_filter_range(values, isTensor)) {
      touch(tensor).isOnlyInGroups = false;
      if (indexed ? tensor == indexed
                  : !isa<kernel::BoxOp, kernel::TakeOp, tensor::ExtractOp>(op))
        inHbm.insert(rootOf(tensor));
    }
  }

  static bool isTensor(Value value) {
    return isa<RankedTensorType>(value.getType());
  }

  Temporaries found;
  llvm::MapVector<Value, Temporaries::Temporary> byStorage;
  /// What the arguments of bodies, and the slices of stacks, are part of.
  DenseMap<Value, Value> owners;
  DenseSet<Value> inHbm, sliced;
};

} // namespace

std::optional<Temporaries> Temporaries::of(func::FuncOp entry) {
  TemporaryFinder finder;
  if (failed(finder.visit(entry, 1)))
    return std::nullopt;
  return std::move(finder).finish();
}

} // namespace tpuc

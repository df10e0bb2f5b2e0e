#include "compiler/analysis/Storage.h"

#include "compiler/analysis/Updates.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {

Value windowOf(Value tensor) {
  while (true) {
    tensor = kernel::lookIntoGroup(tensor);
    auto result = dyn_cast<OpResult>(tensor);
    if (!result)
      return tensor;
    unsigned number = result.getResultNumber();
    Value owner =
        llvm::TypeSwitch<Operation *, Value>(result.getOwner())
            .Case([](kernel::ViewOp view) { return view.getSource(); })
            .Case<kernel::UpdateOp, kernel::ScatterOp>(
                [](auto op) { return op.getDest(); })
            .Case([&](kernel::CallOp call) { return call.getDests()[number]; })
            .Case([&](kernel::ControlOp op) { return op.getState()[number]; })
            .Default(Value());
    if (!owner)
      return tensor;
    tensor = owner;
  }
}

Value storageOf(Value tensor) {
  tensor = windowOf(tensor);
  while (auto slice = tensor.getDefiningOp<kernel::SliceOp>())
    tensor = windowOf(slice.getSource());
  return tensor;
}

bool isSmallBesideVmem(Operation *op, int64_t bytes) {
  // Where the blocks yield to temporaries, their budget does not matter.
  const Target &target = targetOf(op);
  int64_t blockBytes = Schedule::of(op).plansResidency
                           ? target.vmemBytes() / 4
                           : target.kernelBudgetBytes();
  return bytes <= (target.vmemBytes() - blockBytes) / 4;
}

bool isResidentState(Value tensor) {
  auto loop = tensor.getDefiningOp<kernel::ControlOp>();
  if (!loop || !loop.getRepeats() || !Schedule::of(loop).usesVmemResidency ||
      !isSmallBesideVmem(loop, byteSizeOf(tensor)))
    return false;
  Value next = loop.getFunctions().front().front().back().getOperand(
      cast<OpResult>(tensor).getResultNumber());
  return View::of(next).base.getDefiningOp<linalg::GenericOp>() &&
         !isDonated(storageOf(tensor));
}

bool movesOneRun(Operation *op) {
  auto isRun = [](Value slices, ArrayRef<int64_t> strides) {
    ArrayRef<int64_t> shape = shapeOf(slices);
    return shape.front() == 1 &&
           StridedLayout{0, Shape(shape.drop_front()), Shape(strides)}.isWhole(
               productOf(shape));
  };
  if (auto gather = dyn_cast<kernel::GatherOp>(op))
    return isRun(gather, gather.getStrides());
  auto scatter = dyn_cast<kernel::ScatterOp>(op);
  return scatter && scatter.getCombiner().empty() &&
         isRun(scatter.getSlices(), scatter.getStrides());
}

Value findRunOffset(Operation *op) {
  if (!movesOneRun(op))
    return {};
  Value offsets = isa<kernel::GatherOp>(op)
                      ? cast<kernel::GatherOp>(op).getOffsets()
                      : cast<kernel::ScatterOp>(op).getOffsets();
  auto box = View::of(offsets).base.getDefiningOp<kernel::BoxOp>();
  return box ? box.getElement() : Value();
}

} // namespace tpuc

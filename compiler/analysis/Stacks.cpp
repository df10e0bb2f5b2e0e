#include "compiler/analysis/Stacks.h"

#include "compiler/analysis/Storage.h"
#include "compiler/ir/Passes.h"

namespace tpuc {

std::optional<Shape> sliceNumbersOf(Operation *op,
                                    const LoopCounters &counters) {
  Value offset = findRunOffset(op);
  std::optional<Shape> numbers =
      offset ? counters.valuesOf(offset) : std::nullopt;
  if (!numbers)
    return std::nullopt;
  Value slice = op->getOperand(0), whole = op->getResult(0);
  if (isa<kernel::GatherOp>(op))
    std::swap(slice, whole);
  int64_t size = productOf(shapeOf(slice));
  for (int64_t &number : *numbers) {
    if (number < 0 || number % size != 0 ||
        number + size > productOf(shapeOf(whole)))
      return std::nullopt;
    number /= size;
  }
  return numbers;
}

kernel::ScatterOp findStacking(BlockArgument stack,
                               const LoopCounters &counters) {
  Value next = stack.getOwner()->back().getOperand(stack.getArgNumber());
  auto scatter = next.getDefiningOp<kernel::ScatterOp>();
  if (!scatter || scatter.getDest() != stack || !stack.hasOneUse() ||
      !next.hasOneUse())
    return {};
  std::optional<Shape> numbers = sliceNumbersOf(scatter, counters);
  if (!numbers)
    return {};
  llvm::sort(*numbers);
  int64_t trips = std::ssize(*numbers);
  bool coversAll = llvm::equal(*numbers, llvm::seq(trips)) &&
                   trips * productOf(shapeOf(scatter.getSlices())) ==
                       productOf(shapeOf(stack));
  return coversAll ? scatter : nullptr;
}

kernel::ScatterOp findWriterOf(kernel::GatherOp gather) {
  auto source = dyn_cast<BlockArgument>(gather.getSource());
  if (!source || !findRunOffset(gather))
    return {};
  LoopCounters counters(
      gather->getParentOfType<ModuleOp>().lookupSymbol<func::FuncOp>(
          entryName));
  kernel::ControlOp reader = counters.callerOf(gather->getParentOp());
  if (!reader || source.getArgNumber() < reader.getState().size())
    return {};
  auto stack = dyn_cast<OpResult>(reader.getOperand(source.getArgNumber()));
  auto loop = stack ? dyn_cast<kernel::ControlOp>(stack.getOwner()) : nullptr;
  if (!loop || !loop.getRepeats())
    return {};
  kernel::ScatterOp scatter = findStacking(
      loop.getFunctions().front().getArgument(stack.getResultNumber()),
      counters);
  bool matches =
      scatter &&
      productOf(shapeOf(scatter.getSlices())) == productOf(shapeOf(gather)) &&
      sliceNumbersOf(gather, counters);
  return matches ? scatter : nullptr;
}

} // namespace tpuc

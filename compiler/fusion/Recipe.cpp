#include "compiler/fusion/Recipe.h"

#include "compiler/ir/Passes.h"

namespace tpuc {

void Recipe::add(Value tensor, function_ref<bool(Value)> isRemade) {
  Operation *op = tensor.getDefiningOp();
  if (ops.contains(op) || sources.contains(tensor))
    return;
  if (!op || !isRemade(tensor) ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>)) {
    sources.insert(tensor);
    return;
  }
  for (Value operand : op->getOperands())
    add(operand, isRemade);
  ops.insert(op);
}

BlockArgument capture(kernel::ControlOp control, func::FuncOp body,
                      Value tensor) {
  OperandRange captured = control.getCaptured();
  size_t number = llvm::find(captured, tensor) - captured.begin();
  if (number == captured.size()) {
    control.getCapturedMutable().append(tensor);
    for (func::FuncOp each : control.getFunctions())
      static_cast<void>(each.insertArgument(
          each.getNumArguments(), tensor.getType(), {}, tensor.getLoc()));
  }
  return body.getArgument(control.getState().size() + number);
}

void dropUnusedCaptures(kernel::ControlOp control) {
  SmallVector<func::FuncOp> bodies = control.getFunctions();
  size_t first = control.getState().size();
  for (size_t i = control.getCaptured().size(); i-- > 0;) {
    if (llvm::any_of(bodies, [&](func::FuncOp body) {
          return !body.getArgument(first + i).use_empty();
        }))
      continue;
    control.getCapturedMutable().erase(i);
    for (func::FuncOp body : bodies)
      static_cast<void>(body.eraseArgument(first + i));
  }
}

} // namespace tpuc

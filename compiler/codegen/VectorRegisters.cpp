#include "compiler/codegen/VectorRegisters.h"

namespace tpuc {

static int64_t widthOf(Value value) {
  if (auto compute = value.getDefiningOp<tpu::ComputeOp>())
    return isWide(compute.getTyped().resultType()) ? 2 : 1;
  auto load = value.getDefiningOp<tpu::VectorLoadOp>();
  return load && isWide(load.getElement()) ? 2 : 1;
}

std::optional<DenseMap<Value, int64_t>>
assignVectorRegisters(tpu::VectorLoopOp loop, int64_t count) {
  DenseMap<Value, Operation *> lastUse;
  for (Operation &op : *loop.getBody())
    for (Value operand : op.getOperands())
      lastUse[tpu::skipRetypes(operand)] = &op;

  DenseMap<Value, int64_t> registers;
  llvm::BitVector busy(count);
  for (Operation &op : *loop.getBody()) {
    for (Value operand : llvm::map_range(op.getOperands(), tpu::skipRetypes))
      if (auto held = registers.find(operand);
          held != registers.end() && lastUse[operand] == &op)
        busy.reset(held->second, held->second + widthOf(operand));
    if (op.getNumResults() == 0 || isa<tpu::RetypeOp>(op))
      continue;
    Value result = op.getResult(0);
    int64_t width = widthOf(result);
    int64_t first = 0;
    while (first + width <= count && (busy[first] || busy[first + width - 1]))
      first += width;
    if (first + width > count)
      return std::nullopt;
    registers[result] = first;
    if (lastUse.contains(result))
      busy.set(first, first + width);
  }
  return registers;
}

} // namespace tpuc

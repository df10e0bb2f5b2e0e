#include "compiler/Passes.h"

namespace tpuc {

func::FuncOp entryOf(ModuleOp module) {
  auto entry = module.lookupSymbol<func::FuncOp>(entryName);
  if (entry && entry.getBody().hasOneBlock())
    return entry;
  emitError(module.getLoc(), "expected a function @main with one block");
  return {};
}

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

} // namespace tpuc

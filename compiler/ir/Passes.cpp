#include "compiler/ir/Passes.h"

namespace tpuc {

func::FuncOp entryOf(ModuleOp module) {
  auto entry = module.lookupSymbol<func::FuncOp>(entryName);
  if (entry && entry.getBody().hasOneBlock())
    return entry;
  emitError(module.getLoc(), "expected a function @main with one basic block");
  return {};
}

void EntryPass::runOnOperation() {
  func::FuncOp entry = entryOf(getOperation());
  entry ? runOnEntry(entry) : signalPassFailure();
}

SmallVector<func::FuncOp> graphsOf(func::FuncOp entry) {
  SmallVector<func::FuncOp> graphs = {entry};
  for (size_t i = 0; i < graphs.size(); ++i)
    for (auto control : graphs[i].getOps<kernel::ControlOp>())
      llvm::append_range(graphs, control.getFunctions());
  return graphs;
}

SmallVector<func::FuncOp> graphsAndStretchesOf(func::FuncOp entry) {
  SmallVector<func::FuncOp> all = graphsOf(entry);
  for (auto function : entry->getBlock()->getOps<func::FuncOp>())
    if (function->hasAttr(attr::stretch))
      all.push_back(function);
  return all;
}

void updateSignature(func::FuncOp function) {
  Block &body = function.front();
  function.setType(FunctionType::get(function.getContext(),
                                     body.getArgumentTypes(),
                                     body.back().getOperandTypes()));
}

SmallVector<Value> inlineRegion(OpBuilder &builder, Region &region,
                                ValueRange arguments, IRMapping mapping) {
  if (region.empty())
    return {};
  mapping.map(region.getArguments(), arguments);
  for (Operation &op : region.front().without_terminator())
    builder.clone(op, mapping);
  return llvm::map_to_vector(
      region.front().back().getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

void eraseDeadOpsIn(Region &region) {
  for (Block &block : region) {
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
      for (Region &inner : op.getRegions())
        eraseDeadOpsIn(inner);
      if (isOpTriviallyDead(&op))
        op.erase();
    }
  }
}

} // namespace tpuc

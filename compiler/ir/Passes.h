#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// A pass over a module whose calls are inlined, which so has one entry
/// function.
class EntryPass : public OperationPass<ModuleOp> {
protected:
  using OperationPass::OperationPass;
  virtual void runOnEntry(func::FuncOp entry) = 0;

private:
  void runOnOperation() final;
};

#define GEN_PASS_DECL
#include "compiler/ir/Passes.h.inc"

/// The function that `inline-calls` leaves, or null, with an error.
func::FuncOp entryOf(ModuleOp module);

/// The entry, and the bodies of the loops and branches that it reaches.
SmallVector<func::FuncOp> graphsOf(func::FuncOp entry);

/// The ops of one type at the top level of all graphs, in order.
template <typename Op>
SmallVector<Op> opsInGraphs(func::FuncOp entry) {
  SmallVector<Op> ops;
  for (func::FuncOp graph : graphsOf(entry))
    llvm::append_range(ops, graph.getOps<Op>());
  return ops;
}

/// The graphs, and the stretches of custom kernels.
SmallVector<func::FuncOp> graphsAndStretchesOf(func::FuncOp entry);

/// Gives a function the types of its block's arguments and of what it returns.
void updateSignature(func::FuncOp function);

/// Clones a region of at most one block at the builder, and returns what its
/// terminator takes.
SmallVector<Value> inlineRegion(OpBuilder &builder, Region &region,
                                ValueRange arguments, IRMapping mapping = {});

/// Erases the ops of a block that have no use and no effect.
void eraseDeadOps(Block &block);
/// The same in all its blocks, however deep.
void eraseDeadOpsIn(Region &region);

} // namespace tpuc

#include "compiler/graph/SwappedPairs.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_SIMPLIFYPACKEDREADS
#include "compiler/ir/Passes.h.inc"

namespace {

/// Converts a 4-bit integer to a float directly, rather than by way of a wider
/// integer, which takes the vector unit another slot.
void skipWidening(Operation *op) {
  Operation *widening = isa<arith::SIToFPOp, arith::UIToFPOp>(op)
                            ? op->getOperand(0).getDefiningOp()
                            : nullptr;
  if (!isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(widening) ||
      !widening->getOperand(0).getType().isInteger(4))
    return;
  OpBuilder builder(op);
  if (isa<arith::ExtUIOp>(widening))
    op->replaceAllUsesWith(arith::UIToFPOp::create(
        builder, op->getLoc(), op->getResultTypes(), widening->getOperands()));
  else if (isa<arith::SIToFPOp>(op))
    op->setOperand(0, widening->getOperand(0));
}

struct SimplifyPackedReads
    : impl::SimplifyPackedReadsBase<SimplifyPackedReads> {
  void runOnEntry(func::FuncOp entry) override {
    for (auto generic : llvm::to_vector(entry.getOps<linalg::GenericOp>())) {
      generic.getBody()->walk(skipWidening);
      eraseDeadOps(*generic.getBody());
      swapPairsOfOtherFactor(generic);
    }
    eraseDeadOps(entry.front());
  }
};

} // namespace
} // namespace tpuc

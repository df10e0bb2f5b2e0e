#include "compiler/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

namespace tpuc {
#define GEN_PASS_DEF_DECOMPOSEAGGREGATES
#include "compiler/Passes.h.inc"

namespace {

LogicalResult decompose(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  if (auto pack = dyn_cast<linalg::PackOp>(op))
    return linalg::lowerPack(rewriter, pack,
                             /*lowerPadLikeWithInsertSlice=*/false);
  if (auto unpack = dyn_cast<linalg::UnPackOp>(op))
    return linalg::lowerUnPack(rewriter, unpack,
                               /*lowerUnpadLikeWithExtractSlice=*/false);
  if (auto filter = dyn_cast<linalg::WinogradFilterTransformOp>(op))
    return linalg::decomposeWinogradFilterTransformOp(rewriter, filter);
  if (auto input = dyn_cast<linalg::WinogradInputTransformOp>(op))
    return linalg::decomposeWinogradInputTransformOp(rewriter, input);
  if (auto output = dyn_cast<linalg::WinogradOutputTransformOp>(op))
    return linalg::decomposeWinogradOutputTransformOp(rewriter, output);
  auto aggregate = dyn_cast<linalg::AggregatedOpInterface>(op);
  if (!aggregate)
    return success();
  FailureOr<SmallVector<Value>> results =
      aggregate.decomposeOperation(rewriter);
  if (succeeded(results))
    rewriter.replaceOp(op, *results);
  return results;
}

struct DecomposeAggregates
    : impl::DecomposeAggregatesBase<DecomposeAggregates> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    WalkResult result = getOperation().walk([&](Operation *op) -> WalkResult {
      if (!isa<linalg::LinalgDialect>(op->getDialect()) ||
          succeeded(decompose(rewriter, op)))
        return WalkResult::advance();
      return op->emitOpError("cannot be decomposed");
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};

} // namespace
} // namespace tpuc

#include "compiler/builders/Scalars.h"
#include "compiler/ir/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Pass/PassManager.h"

namespace tpuc {
#define GEN_PASS_DEF_SERIALIZELOOPS
#include "compiler/ir/Passes.h.inc"

namespace {

/// Replaces a parallel loop by a nest of scf.for loops around a clone of its
/// body. `finish` builds the end of a trip. It gets the mapping to the clone
/// and the loop-carried values, and returns their next values.
void replaceByNest(
    Operation *op, ValueRange inits,
    function_ref<scf::ValueVector(OpBuilder &, IRMapping &, ValueRange)>
        finish) {
  OpBuilder builder(op);
  Scalars s(builder, op->getLoc());
  auto valuesOf = [&](std::optional<SmallVector<OpFoldResult>> sizes) {
    return llvm::map_to_vector(
        sizes.value_or(SmallVector<OpFoldResult>()),
        [&](OpFoldResult size) { return s.valueOf(size); });
  };
  auto loop = cast<LoopLikeOpInterface>(op);
  Block &body = op->getRegion(0).front();
  scf::LoopNest nest = scf::buildLoopNest(
      builder, s.location, valuesOf(loop.getLoopLowerBounds()),
      valuesOf(loop.getLoopUpperBounds()), valuesOf(loop.getLoopSteps()), inits,
      [&](OpBuilder &inner, Location, ValueRange indices, ValueRange carried) {
        IRMapping mapping;
        mapping.map(body.getArguments(), indices);
        mapping.map(body.getArguments().drop_front(indices.size()), carried);
        for (Operation &step : body.without_terminator())
          inner.clone(step, mapping);
        return finish(inner, mapping, carried);
      });
  op->replaceAllUsesWith(nest.results);
  op->erase();
}

void serialize(scf::ForallOp loop) {
  auto insertSlices = [&](OpBuilder &builder, IRMapping &mapping,
                          ValueRange carried) {
    scf::ValueVector next(carried);
    for (auto slice :
         loop.getTerminator().getOps<tensor::ParallelInsertSliceOp>()) {
      Value &dest = next[cast<BlockArgument>(slice.getDest()).getArgNumber() -
                         loop.getRank()];
      auto mapped =
          cast<tensor::ParallelInsertSliceOp>(builder.clone(*slice, mapping));
      dest = tensor::InsertSliceOp::create(
          builder, slice.getLoc(), mapped.getSource(), dest,
          mapped.getMixedOffsets(), mapped.getMixedSizes(),
          mapped.getMixedStrides());
      mapped.erase();
    }
    return next;
  };
  replaceByNest(loop, loop.getOutputs(), insertSlices);
}

void serialize(scf::ParallelOp loop) {
  auto reduce = [&](OpBuilder &builder, IRMapping &mapping,
                    ValueRange carried) {
    Operation *terminator = loop.getBody()->getTerminator();
    scf::ValueVector next;
    for (auto [total, term, region] : llvm::zip(
             carried, terminator->getOperands(), terminator->getRegions()))
      next.push_back(inlineRegion(builder, region,
                                  {total, mapping.lookupOrDefault(term)},
                                  mapping)
                         .front());
    return next;
  };
  replaceByNest(loop, loop.getInitVals(), reduce);
}

void serialize(scf::ExecuteRegionOp scope) {
  OpBuilder builder(scope);
  scope->replaceAllUsesWith(inlineRegion(builder, scope.getRegion(), {}));
  scope.erase();
}

struct SerializeLoops : impl::SerializeLoopsBase<SerializeLoops> {
  void runOnOperation() override {
    OpPassManager upstream(ModuleOp::getOperationName());
    upstream.addPass(createLowerAffinePass());
    if (failed(runPipeline(upstream, getOperation())))
      return signalPassFailure();
    getOperation().walk([](Operation *op) {
      llvm::TypeSwitch<Operation *>(op)
          .Case<scf::ForallOp, scf::ParallelOp, scf::ExecuteRegionOp>(
              [](auto typed) { serialize(typed); });
    });
  }
};

} // namespace
} // namespace tpuc

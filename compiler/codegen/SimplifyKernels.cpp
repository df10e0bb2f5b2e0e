#include "compiler/ir/Passes.h"

#include "mlir/Transforms/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_SIMPLIFYKERNELS
#include "compiler/ir/Passes.h.inc"

namespace {

struct SimplifyKernels : impl::SimplifyKernelsBase<SimplifyKernels> {
  void runOnOperation() override {
    OpPassManager upstream(func::FuncOp::getOperationName());
    upstream.addPass(createCanonicalizerPass());
    upstream.addPass(createLoopInvariantCodeMotionPass());
    upstream.addPass(createCSEPass());
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!isEntry(function) && failed(runPipeline(upstream, function)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace tpuc

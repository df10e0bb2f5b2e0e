#include "compiler/import/stablehlo/SupportedAttributes.h"
#include "compiler/ir/Passes.h"
#include "compiler/prepare/SupportedOps.h"

namespace tpuc {
#define GEN_PASS_DEF_CHECKOPS
#include "compiler/ir/Passes.h.inc"

namespace {

/// Whether the op stands in a region that computes single elements.
bool isInScalarBody(Operation *op) {
  while ((op = op->getParentOp()))
    if (isa<linalg::LinalgDialect, tensor::TensorDialect>(op->getDialect()))
      return true;
  return false;
}

LogicalResult check(Operation *op) {
  auto unsupported = [&] {
    return emitError(op->getLoc(), "unsupported operation '")
           << op->getName() << "'";
  };
  if (!isSupported(op->getName()))
    return unsupported();
  if (llvm::any_of(op->getRegions(), [](Region &region) {
        return !region.empty() && !region.hasOneBlock();
      }))
    return unsupported() << " with a body of several blocks";
  if (isInScalarBody(op) &&
      llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShapedType>) &&
      !isa<arith::ConstantOp>(op))
    return unsupported() << " in a body that works on single elements";
  if (isa<FunctionOpInterface>(op) && !isa<ModuleOp>(op->getParentOp()))
    return unsupported() << " inside a function";
  // Later passes trust this attribute, so the input must not be able to set it.
  op->removeAttr(attr::matrix);
  return checkAttributes(op);
}

struct CheckOps : impl::CheckOpsBase<CheckOps> {
  void runOnOperation() override {
    if (getOperation()
            .getBodyRegion()
            .walk<WalkOrder::PreOrder>(
                [](Operation *op) -> WalkResult { return check(op); })
            .wasInterrupted() ||
        failed(checkSignatures(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace tpuc

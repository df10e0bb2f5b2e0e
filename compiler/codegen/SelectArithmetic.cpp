#include "compiler/codegen/Arithmetic.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_SELECTARITHMETIC
#include "compiler/ir/Passes.h.inc"

namespace {

struct SelectArithmetic : impl::SelectArithmeticBase<SelectArithmetic> {
  void runOnOperation() override {
    WalkResult result = getOperation().walk([](Operation *op) -> WalkResult {
      if (isa<arith::ConstantOp, kernel::InvokeOp>(op) ||
          !isa_and_nonnull<arith::ArithDialect, math::MathDialect,
                           kernel::KernelDialect>(op->getDialect()) ||
          succeeded(selectArithmetic(op)))
        return WalkResult::advance();
      return emitUnsupported(op) << " from " << op->getOperandTypes() << " to "
                                 << op->getResultTypes();
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};

} // namespace
} // namespace tpuc

#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_CHECKTYPES
#include "compiler/ir/Passes.h.inc"

namespace {

/// Bodies may round through an f64 or i4 constant, which folding removes; what
/// remains of those is refused when instructions are selected.
LogicalResult checkType(Type type, Location location, bool insideBody) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (insideBody && type.isIntOrIndexOrFloat())
    return success();
  // Bounds on dynamic dimensions are kept as text.
  if (tensor && tensor.getEncoding() && !isa<StringAttr>(tensor.getEncoding()))
    return emitError(location, "unsupported encoding in ") << type;
  Type element = tensor ? tensor.getElementType() : type;
  if (findElementType(element))
    return success();
  return emitError(location, "unsupported type ")
         << element
         << "; there are tensors of f32, bf16, f16, 8- to 64-bit integers and "
            "i1";
}

struct CheckTypes : impl::CheckTypesBase<CheckTypes> {
  void runOnOperation() override {
    func::FuncOp entry = entryOf(getOperation());
    if (!entry)
      return signalPassFailure();
    auto checkBlock = [&](Block *block) {
      bool insideBody =
          block->getParentOp() != entry &&
          (isa<linalg::LinalgOp>(block->getParentOp()) ||
           block->getParentOp()->getParentOfType<linalg::LinalgOp>());
      auto isBad = [&](Value value) {
        Location location = value.getLoc();
        if (!findFileLocation(location))
          location = block->getParentOp()->getLoc();
        bool isScalarConstant = matchPattern(value, m_Constant());
        return failed(checkType(value.getType(), location,
                                insideBody || isScalarConstant));
      };
      bool bad = llvm::any_of(block->getArguments(), isBad) ||
                 llvm::any_of(*block, [&](Operation &op) {
                   return llvm::any_of(op.getResults(), isBad);
                 });
      return bad ? WalkResult::interrupt() : WalkResult::advance();
    };
    if (entry.walk<WalkOrder::PreOrder>(checkBlock).wasInterrupted())
      signalPassFailure();
  }
};

} // namespace
} // namespace tpuc

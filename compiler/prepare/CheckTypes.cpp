#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_CHECKTYPES
#include "compiler/ir/Passes.h.inc"

namespace {

/// Inside the body of an op, any scalar type is accepted for now. It may be an
/// f64 or i4 constant that folding will remove, and instruction selection
/// refuses whatever is left.
LogicalResult checkType(Type type, Location location, bool insideBody) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (insideBody && type.isIntOrIndexOrFloat())
    return success();
  // An encoding that is a string holds the bounds of dynamic dimensions.
  if (tensor && tensor.getEncoding() && !isa<StringAttr>(tensor.getEncoding()))
    return emitError(location, "unsupported encoding in ") << type;
  Type element = tensor ? tensor.getElementType() : type;
  if (findElementType(element))
    return success();
  return emitError(location, "unsupported type ")
         << element << "; there are tensors of "
         << tpusim::listElementTypes(&tpusim::ElementTypeInfo::mlir);
}

struct CheckTypes : impl::CheckTypesBase<CheckTypes> {
  void runOnEntry(func::FuncOp entry) override {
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

#include "compiler/Passes.h"
#include "compiler/dialects/Stablehlo.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

namespace tpuc {
#define GEN_PASS_DEF_INLINECALLS
#include "compiler/Passes.h.inc"

namespace {

/// Far above any real model; calls that fan out can grow without bound.
constexpr int64_t maxInlinedOps = 5'000'000;
constexpr size_t maxCallDepth = 200;

class Inliner {
public:
  explicit Inliner(ModuleOp module) : symbols(module) {}

  LogicalResult inlineInto(func::FuncOp function) {
    if (finished.contains(function))
      return success();
    if (!inProgress.insert(function).second || inProgress.size() > maxCallDepth)
      return emitError(function.getLoc(), "unsupported recursion, or calls "
                                          "nested too deeply, in @")
             << function.getName();
    SmallVector<std::pair<Operation *, StringRef>> calls;
    SmallVector<memref::GetGlobalOp> globals;
    function.walk([&](Operation *op) {
      if (auto call = dyn_cast<func::CallOp>(op))
        calls.emplace_back(op, call.getCallee());
      else if (auto composite = dyn_cast<stablehlo::CompositeOp>(op))
        calls.emplace_back(op, composite.getDecomposition());
      else if (auto global = dyn_cast<memref::GetGlobalOp>(op))
        globals.push_back(global);
      else if (StringRef helper = helperOf(op); !helper.empty())
        calls.emplace_back(op, helper);
    });
    for (auto [call, name] : calls)
      if (failed(inlineCall(call, name)))
        return failure();
    for (memref::GetGlobalOp global : globals)
      if (failed(inlineGlobal(global)))
        return failure();
    inProgress.erase(function);
    finished.insert(function);
    return success();
  }

private:
  /// The function that a custom call takes in place of a region, or "".
  static StringRef helperOf(Operation *op) {
    auto names = op->getAttrOfType<ArrayAttr>("called_computations");
    auto name = isa<stablehlo::CustomCallOp>(op) && names && !names.empty()
                    ? dyn_cast<FlatSymbolRefAttr>(names[0])
                    : nullptr;
    return name ? name.getValue() : "";
  }

  static void attachHelper(Operation *call, func::FuncOp helper) {
    OpBuilder builder(call);
    call->removeAttr("called_computations");
    OperationState state(call->getLoc(), call->getName(), call->getOperands(),
                         call->getResultTypes(), call->getAttrs());
    IRMapping mapping;
    helper.getBody().cloneInto(state.addRegion(), mapping);
    Operation *exit = state.regions[0]->front().getTerminator();
    call->replaceAllUsesWith(builder.create(state));
    call->erase();
    builder.setInsertionPoint(exit);
    stablehlo::ReturnOp::create(builder, exit->getLoc(), exit->getOperands());
    exit->erase();
  }

  LogicalResult inlineGlobal(memref::GetGlobalOp use) {
    auto global = symbols.lookup<memref::GlobalOp>(use.getName());
    ElementsAttr values = global ? global.getConstantInitValue() : nullptr;
    if (!values)
      return emitError(use.getLoc(), "unsupported global @")
             << use.getName() << ", which is not a constant with values";
    OpBuilder builder(use);
    use.replaceAllUsesWith(
        bufferization::ToBufferOp::create(
            builder, use.getLoc(), use.getType(),
            arith::ConstantOp::create(builder, use.getLoc(), values))
            .getResult());
    use.erase();
    return success();
  }

  LogicalResult inlineCall(Operation *call, StringRef name) {
    auto callee = symbols.lookup<func::FuncOp>(name);
    if (!callee || !callee.getBody().hasOneBlock())
      return emitError(call->getLoc(), "unsupported call of @")
             << name << ", which needs a body of one block";
    if (failed(inlineInto(callee)))
      return failure();
    if (isa<stablehlo::CustomCallOp>(call)) {
      attachHelper(call, callee);
      return success();
    }
    if (callee.getArgumentTypes() != call->getOperandTypes() ||
        callee.getResultTypes() != call->getResultTypes())
      return emitError(call->getLoc(), "the types do not match @") << name;

    OpBuilder builder(call);
    IRMapping mapping;
    Block &body = callee.front();
    mapping.map(body.getArguments(), call->getOperands());
    for (Operation &op : body.without_terminator()) {
      builder.clone(op, mapping)->walk([&](Operation *clone) {
        clone->setLoc(CallSiteLoc::get(clone->getLoc(), call->getLoc()));
        ++inlinedOps;
      });
      if (inlinedOps > maxInlinedOps)
        return emitError(call->getLoc(), "the program has more than ")
               << maxInlinedOps << " operations once calls are inlined";
    }
    for (auto [result, returned] :
         llvm::zip(call->getResults(), body.getTerminator()->getOperands()))
      result.replaceAllUsesWith(mapping.lookupOrDefault(returned));
    call->erase();
    return success();
  }

  SymbolTable symbols;
  DenseSet<Operation *> inProgress, finished;
  int64_t inlinedOps = 0;
};

func::FuncOp findEntry(ModuleOp module) {
  if (auto main = module.lookupSymbol<func::FuncOp>(entryName))
    return main;
  auto candidates =
      llvm::filter_to_vector(module.getOps<func::FuncOp>(),
                             [](func::FuncOp f) { return f.isPublic(); });
  if (candidates.size() == 1)
    return candidates.front();
  emitError(module.getLoc(), "expected @main or exactly one public function, "
                             "but there are ")
      << candidates.size();
  return {};
}

struct InlineCalls : impl::InlineCallsBase<InlineCalls> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp entry = findEntry(module);
    if (!entry || failed(Inliner(module).inlineInto(entry)))
      return signalPassFailure();
    for (Operation &op : llvm::make_early_inc_range(module.getOps()))
      if (&op != entry && !isa<sdy::MeshOp>(op))
        op.erase();
    entry.setName(entryName);
    if (!entryOf(module))
      signalPassFailure();
  }
};

} // namespace
} // namespace tpuc

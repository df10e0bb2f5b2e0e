#include "compiler/ir/Limits.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Stablehlo.h"
#include "compiler/prepare/RaiseComposites.h"
#include "compiler/shard/HloShardings.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "llvm/Support/SaveAndRestore.h"

namespace tpuc {
#define GEN_PASS_DEF_INLINECALLS
#include "compiler/ir/Passes.h.inc"

namespace {

/// The name of the function that `op` calls, or "". This includes the helper
/// function of a custom call, which becomes that op's region.
StringRef calleeNameOf(Operation *op) {
  if (auto call = dyn_cast<func::CallOp>(op))
    return call.getCallee();
  if (auto composite = dyn_cast<stablehlo::CompositeOp>(op))
    return composite.getDecomposition();
  auto names = op->getAttrOfType<ArrayAttr>("called_computations");
  auto name = isa<stablehlo::CustomCallOp>(op) && names && !names.empty()
                  ? dyn_cast<FlatSymbolRefAttr>(names[0])
                  : nullptr;
  return name ? name.getValue() : "";
}

/// Checks the calls, and the limits on a program's size, before anything is
/// inlined. Nested calls can make a short file grow exponentially, so the size
/// of each function is computed from the sizes of its callees.
class SizeCheck {
public:
  explicit SizeCheck(const SymbolTable &symbols) : symbols(symbols) {}

  struct Size {
    int64_t operations = 0, bodies = 0;
    /// How deeply calls, and regions, are nested in it.
    int64_t callDepth = 0, regionDepth = 0;
  };

  FailureOr<Size> measure(func::FuncOp function) {
    if (auto found = known.find(function); found != known.end())
      return found->second;
    Size size;
    if (!inProgress.insert(function).second ||
        std::ssize(inProgress) > maxNesting)
      return refuseDepth(function);
    if (failed(add(function.getBody(), 0, size)))
      return failure();
    if (size.callDepth >= maxNesting)
      return refuseDepth(function);
    inProgress.erase(function);
    return known[function] = size;
  }

private:
  static LogicalResult refuseDepth(func::FuncOp function) {
    return emitError(function.getLoc(), "unsupported recursion, or calls "
                                        "nested too deeply, in @")
           << function.getName();
  }

  LogicalResult add(Region &region, int64_t depth, Size &size) {
    for (Operation &op : region.getOps()) {
      ++size.operations;
      size.regionDepth = std::max(size.regionDepth, depth);
      // Other loops may yet be unrolled or stay inside a kernel, so they are
      // counted when control flow is outlined.
      if (isa<stablehlo::WhileOp>(op))
        ++size.bodies;
      else if (isa<stablehlo::IfOp, stablehlo::CaseOp>(op))
        size.bodies += op.getNumRegions();
      for (Region &inner : op.getRegions()) {
        llvm::SaveAndRestore deeper(openRegions, openRegions + 1);
        if (failed(check({.regionDepth = openRegions}, op)) ||
            failed(add(inner, depth + 1, size)))
          return failure();
      }
      if (failed(addCallee(op, depth, size)) || failed(check(size, op)))
        return failure();
    }
    return success();
  }

  LogicalResult addCallee(Operation &op, int64_t depth, Size &size) {
    StringRef name = calleeNameOf(&op);
    if (name.empty())
      return success();
    if (op.getNumRegions() > 0)
      return op.emitOpError("has both a region and a function to call");
    auto callee = symbols.lookup<func::FuncOp>(name);
    if (!callee || !callee.getBody().hasOneBlock())
      return emitError(op.getLoc(), "unsupported call of @")
             << name << ", which needs a body of one block";
    FailureOr<Size> inner = measure(callee);
    if (failed(inner))
      return failure();
    // The callee's terminator is not cloned.
    size.operations += inner->operations - 1;
    size.bodies += inner->bodies;
    size.callDepth = std::max(size.callDepth, inner->callDepth + 1);
    size.regionDepth = std::max(size.regionDepth, depth + inner->regionDepth);
    return success();
  }

  static LogicalResult check(const Size &size, Operation &op) {
    auto refuse = [&](int64_t limit, StringRef what) -> LogicalResult {
      return emitError(op.getLoc(), "the program has more than ")
             << limit << " " << what << " once calls are inlined";
    };
    if (size.operations > maxInlinedOps)
      return refuse(maxInlinedOps, "operations");
    if (size.bodies > maxControlBodies)
      return refuse(maxControlBodies, "bodies of loops and branches");
    if (size.regionDepth > maxNesting)
      return refuse(maxNesting, "levels of nested regions");
    return success();
  }

  const SymbolTable &symbols;
  DenseMap<Operation *, Size> known;
  DenseSet<Operation *> inProgress;
  /// The number of regions around the current op, including those of its
  /// callers.
  int64_t openRegions = 0;
};

/// Inlines from the entry down, so that only the entry grows.
class Inliner {
public:
  explicit Inliner(ModuleOp module) : symbols(module) {}

  LogicalResult inlineInto(func::FuncOp entry) {
    if (failed(SizeCheck(symbols).measure(entry)))
      return failure();
    entry.walk([&](Operation *op) { enqueue(op); });
    while (!pending.empty()) {
      Operation *op = pending.pop_back_val();
      auto global = dyn_cast<memref::GetGlobalOp>(op);
      if (failed(global ? inlineGlobal(global) : inlineCall(op)))
        return failure();
    }
    return success();
  }

private:
  void enqueue(Operation *op) {
    if (isa<memref::GetGlobalOp>(op) || !calleeNameOf(op).empty())
      pending.push_back(op);
  }

  void attachHelper(Operation *call, func::FuncOp helper) {
    OpBuilder builder(call);
    call->removeAttr("called_computations");
    OperationState state(call->getLoc(), call->getName(), call->getOperands(),
                         call->getResultTypes(), call->getAttrs());
    IRMapping mapping;
    helper.getBody().cloneInto(state.addRegion(), mapping);
    Operation *exit = state.regions[0]->front().getTerminator();
    state.regions[0]->walk([&](Operation *clone) { enqueue(clone); });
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

  LogicalResult inlineCall(Operation *call) {
    StringRef name = calleeNameOf(call);
    auto callee = symbols.lookup<func::FuncOp>(name);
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
    for (Operation &op : body.without_terminator())
      builder.clone(op, mapping)->walk([&](Operation *clone) {
        clone->setLoc(CallSiteLoc::get(clone->getLoc(), call->getLoc()));
        enqueue(clone);
      });
    for (auto [result, returned] :
         llvm::zip(call->getResults(), body.getTerminator()->getOperands()))
      result.replaceAllUsesWith(mapping.lookupOrDefault(returned));
    call->erase();
    return success();
  }

  SymbolTable symbols;
  /// The calls and the uses of globals that the entry still holds.
  SmallVector<Operation *> pending;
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
    raiseComposites(module);
    func::FuncOp entry = findEntry(module);
    if (!entry || failed(shard::anchorShardings(module, entry)) ||
        failed(Inliner(module).inlineInto(entry)))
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

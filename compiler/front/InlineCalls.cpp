#include "compiler/Passes.h"
#include "compiler/dialects/Stablehlo.h"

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
    function.walk([&](Operation *op) {
      if (auto call = dyn_cast<func::CallOp>(op))
        calls.emplace_back(op, call.getCallee());
      else if (auto composite = dyn_cast<stablehlo::CompositeOp>(op))
        calls.emplace_back(op, composite.getDecomposition());
    });
    for (auto [call, name] : calls)
      if (failed(inlineCall(call, name)))
        return failure();
    inProgress.erase(function);
    finished.insert(function);
    return success();
  }

private:
  LogicalResult inlineCall(Operation *call, StringRef name) {
    auto callee = symbols.lookup<func::FuncOp>(name);
    if (!callee || !callee.getBody().hasOneBlock())
      return emitError(call->getLoc(), "unsupported call of @")
             << name << ", which needs a body of one block";
    if (callee.getArgumentTypes() != call->getOperandTypes() ||
        callee.getResultTypes() != call->getResultTypes())
      return emitError(call->getLoc(), "the types do not match @") << name;
    if (failed(inlineInto(callee)))
      return failure();

    OpBuilder builder(call);
    IRMapping mapping;
    Block &body = callee.front();
    mapping.map(body.getArguments(), call->getOperands());
    for (Operation &op : body.without_terminator()) {
      Operation *clone = builder.clone(op, mapping);
      clone->setLoc(CallSiteLoc::get(op.getLoc(), call->getLoc()));
      if (++inlinedOps > maxInlinedOps)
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

/// Arguments keep a name that the model gave them, by attribute or location.
void nameSignature(func::FuncOp entry) {
  Builder builder(entry.getContext());
  llvm::StringSet<> taken;
  auto unique = [&](std::string name) {
    while (!taken.insert(name).second)
      name += '_';
    return builder.getStringAttr(name);
  };
  for (unsigned i = 0; i < entry.getNumResults(); ++i) {
    auto given = entry.getResultAttrOfType<StringAttr>(i, attr::name);
    entry.setResultAttr(
        i, attr::name, unique(given ? given.str() : "out" + std::to_string(i)));
  }
  for (BlockArgument argument : entry.getArguments()) {
    unsigned i = argument.getArgNumber();
    std::string name = "arg" + std::to_string(i);
    if (auto given = entry.getArgAttrOfType<StringAttr>(i, attr::name))
      name = given.str();
    else if (auto named = dyn_cast<NameLoc>(argument.getLoc()))
      name = named.getName().str();
    entry.setArgAttr(i, attr::name, unique(name));
  }
}

/// JAX has two spellings for `donate_argnums`.
void markDonations(func::FuncOp entry) {
  for (unsigned i = 0; i < entry.getNumArguments(); ++i) {
    auto donor = entry.getArgAttrOfType<BoolAttr>(i, "jax.buffer_donor");
    if ((donor && donor.getValue()) ||
        entry.getArgAttr(i, "tf.aliasing_output"))
      entry.setArgAttr(i, attr::donated, UnitAttr::get(entry.getContext()));
  }
}

struct InlineCalls : impl::InlineCallsBase<InlineCalls> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp entry = findEntry(module);
    if (!entry || failed(Inliner(module).inlineInto(entry)))
      return signalPassFailure();
    for (Operation &op : llvm::make_early_inc_range(module.getOps()))
      if (&op != entry)
        op.erase();
    entry.setName(entryName);
    if (!entryOf(module))
      return signalPassFailure();
    nameSignature(entry);
    markDonations(entry);
  }
};

} // namespace
} // namespace tpuc

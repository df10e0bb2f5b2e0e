#include "compiler/analysis/LoopCounters.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"
#include "compiler/memory/EntryBuilder.h"

namespace tpuc {
#define GEN_PASS_DEF_PLANMEMORY
#include "compiler/ir/Passes.h.inc"

namespace {

using Role = tpusim::Buffer::Role;

/// Inputs, results, constants and what the load entry leaves are buffers of
/// their own. `Placement` decides where all other tensors go.
class MemoryPlanner {
public:
  explicit MemoryPlanner(func::FuncOp entry)
      : target(targetOf(entry)), entry(entry), kernels(entry->getParentOp()),
        builder(entry) {}

  LogicalResult run() {
    SmallVector<func::FuncOp> graphs = graphsOf(entry);
    layouts.addSignature(entry);
    if (failed(collectOps(entry)))
      return failure();
    if (!Schedule::of(entry).usesVmemResidency)
      explain(entry, "placement",
              "every temporary goes to HBM, and nothing is prefetched: VMEM "
              "residency is switched off");
    declareSignature();
    for (func::FuncOp graph : graphs)
      for (auto constant : graph.getOps<arith::ConstantOp>())
        if (isa<RankedTensorType>(constant.getType()))
          declare(Role::Constant, "constant" + std::to_string(names.size()),
                  constant, false, dyn_cast<ElementsAttr>(constant.getValue()));
    for (Operation *call : loadOps)
      for (Value result : call->getResults())
        if (usedInRuns.contains(storageOf(result)))
          declare(Role::Prepared, "prepared" + std::to_string(names.size()),
                  result, false);

    LoopCounters counters(entry);
    Placement runs = Placement::plan(kernels, counters, runOps, buffers,
                                     layouts, /*atLoad=*/false);
    Placement load = Placement::plan(kernels, counters, loadOps, buffers,
                                     layouts, /*atLoad=*/true);
    if (int64_t bytes = std::max(runs.scratchBytes, load.scratchBytes);
        bytes > 0) {
      scratch = uniqueName("scratch");
      tpu::DeclareOp::create(builder, entry.getLoc(), Role::Scratch,
                             scratch.strref(), ElementType::U8, Shape{bytes},
                             ElementsAttr(), /*only_at_load=*/false,
                             StringAttr());
    }
    auto old = llvm::to_vector(entry->getBlock()->getOps<func::FuncOp>());
    buildEntry({target, kernels, runs, buffers, layouts, scratch}, entry,
               entryName);
    if (!loadOps.empty())
      buildEntry({target, kernels, load, buffers, layouts, scratch}, entry,
                 loadEntryName);
    for (const auto &[op, memory] : runs.atOps)
      if (memory.copiesFromByte)
        kernels.erase(kernels.lookup(cast<kernel::CallOp>(op).getCallee()));
    for (func::FuncOp graph : old)
      graph->dropAllReferences();
    for (func::FuncOp graph : old)
      graph.erase();
    return success();
  }

private:
  /// Lists the ops that touch memory. A body's tensor arguments are replaced by
  /// what they stand for, so that one tensor has one storage in all graphs.
  LogicalResult collectOps(func::FuncOp graph) {
    // The order of the calls is final, so only their layouts are left of
    // fences.
    for (auto fence : llvm::to_vector(graph.getOps<kernel::FenceOp>())) {
      layouts.addFence(fence);
      fence.erase();
    }
    for (Operation &op : graph.front()) {
      if (isa<kernel::ViewOp, kernel::SliceOp, tensor::EmptyOp, tpu::IdentifyOp,
              tpu::CheckOp, kernel::CheckedOp, func::ReturnOp>(op) ||
          isa<arith::ArithDialect, math::MathDialect>(op.getDialect()))
        continue;
      if (!isa<kernel::CallOp, kernel::ControlOp, kernel::BoxOp,
               tensor::ExtractOp>(op))
        return emitUnsupported(&op);
      auto call = dyn_cast<kernel::CallOp>(op);
      auto callee =
          call ? kernels.lookup<kernel::FuncOp>(call.getCallee()) : nullptr;
      if (callee && callee.getCustom())
        layouts.addCustomCall(call);
      if (callee && callee.getExchange() &&
          callee.getExchangeAttr().getPattern() == kernel::Pattern::ToHost)
        layouts.addOffloaded(storageOf(call->getResult(0)));
      bool atLoad = call && call.getAtLoad();
      (atLoad ? loadOps : runOps).push_back(&op);
      (atLoad ? usedAtLoad : usedInRuns)
          .insert_range(llvm::map_range(op.getOperands(), storageOf));
      auto control = dyn_cast<kernel::ControlOp>(op);
      if (!control)
        continue;
      for (func::FuncOp body : control.getFunctions()) {
        for (auto [argument, operand] :
             llvm::zip(body.getArguments(), op.getOperands()))
          if (isa<RankedTensorType>(operand.getType()))
            argument.replaceAllUsesWith(operand);
        if (failed(collectOps(body)))
          return failure();
      }
      runOps.push_back(&op);
    }
    return success();
  }

  StringAttr uniqueName(std::string name) {
    while (!names.insert(name).second)
      name += '_';
    return builder.getStringAttr(name);
  }

  tpu::DeclareOp declare(Role role, const std::string &name, Value tensor,
                         bool isUnsigned, ElementsAttr values = {}) {
    StringAttr unique = uniqueName(name);
    auto [known, isNew] = buffers.try_emplace(storageOf(tensor), unique);
    bool onlyAtLoad = role == Role::Constant && usedAtLoad.contains(tensor) &&
                      !usedInRuns.contains(tensor);
    return tpu::DeclareOp::create(
        builder, tensor.getLoc(), role, unique.strref(),
        elementTypeOf(tensor.getType(), isUnsigned), shapeOf(tensor), values,
        onlyAtLoad, isNew ? nullptr : known->second);
  }

  void declareSignature() {
    auto declareOne = [&](Role role, std::string name, Value tensor,
                          DictionaryAttr marks) {
      NamedAttrList list(marks);
      if (auto given = dyn_cast_or_null<StringAttr>(list.get(attr::name)))
        name = given.str();
      tpu::DeclareOp declaration =
          declare(list.get(attr::weight) ? Role::Constant : role, name, tensor,
                  list.get(attr::isUnsigned) != nullptr);
      if (auto declared =
              cast_or_null<TypeAttr>(list.get(attr::declaredType))) {
        auto type = cast<RankedTensorType>(declared.getValue());
        declaration.setElement(
            elementTypeOf(type, list.get(attr::isUnsigned) != nullptr));
        declaration.setShape(type.getShape());
      }
      if (auto layout =
              cast_or_null<kernel::LayoutAttr>(list.get(attr::layout));
          layout && !isIdentityPermutation(layout.getOrder())) {
        declaration.setShape(
            applyPermutation(declaration.getShape(),
                             invertPermutationVector(layout.getOrder())));
        declaration.setOrderAttr(layout.getOrder());
      }
      auto sharding =
          cast_or_null<kernel::ShardingAttr>(list.get(attr::sharding));
      if (sharding && !sharding.getSplits().empty()) {
        declaration.setWholeShapeAttr(sharding.getWholeShape());
        declaration.setSplitsAttr(sharding.getSplits());
      }
    };
    for (auto [i, argument] : llvm::enumerate(entry.getArguments()))
      declareOne(Role::Input, "arg" + std::to_string(i), argument,
                 entry.getArgAttrDict(i));
    for (auto [i, result] : llvm::enumerate(entry.front().back().getOperands()))
      declareOne(Role::Output, "out" + std::to_string(i), result,
                 entry.getResultAttrDict(i));
  }

  const Target &target;
  func::FuncOp entry;
  SymbolTable kernels;
  OpBuilder builder;
  llvm::StringSet<> names;
  DenseMap<Value, StringAttr> buffers;
  StoredLayouts layouts;
  StringAttr scratch;
  SmallVector<Operation *> loadOps, runOps;
  DenseSet<Value> usedAtLoad, usedInRuns;
};

struct PlanMemory : impl::PlanMemoryBase<PlanMemory> {

  void runOnEntry(func::FuncOp entry) override {
    if (failed(MemoryPlanner(entry).run()))
      signalPassFailure();
  }
};

} // namespace
} // namespace tpuc

#include "compiler/Passes.h"
#include "compiler/Scalars.h"
#include "compiler/back/Placement.h"

namespace tpuc {
#define GEN_PASS_DEF_PLANMEMORY
#include "compiler/Passes.h.inc"

namespace {

using Role = tpusim::Buffer::Role;

/// Inputs, results, constants and what the load entry leaves are buffers of
/// their own. `Placement` decides where all other tensors go.
class MemoryPlanner {
public:
  MemoryPlanner(const Target &target, func::FuncOp entry, bool usesVmem)
      : target(target), entry(entry), kernels(entry->getParentOp()),
        builder(entry), usesVmem(usesVmem) {}

  LogicalResult run() {
    SmallVector<kernel::CallOp> runCalls, loadCalls;
    for (Operation &op : entry.front()) {
      if (auto call = dyn_cast<kernel::CallOp>(op)) {
        bool atLoad = call->hasAttr(attr::atLoad);
        (atLoad ? loadCalls : runCalls).push_back(call);
        (atLoad ? usedAtLoad : usedInRuns)
            .insert_range(llvm::map_range(call.getOperands(), storageOf));
      } else if (!isa<kernel::ViewOp, tensor::EmptyOp, arith::ConstantOp,
                      func::ReturnOp>(op)) {
        return emitError(op.getLoc(), "unsupported operation '")
               << op.getName() << "'";
      }
    }
    declareSignature();
    for (auto constant : entry.getOps<arith::ConstantOp>())
      declare(Role::Constant, "constant" + std::to_string(names.size()),
              constant, false, dyn_cast<ElementsAttr>(constant.getValue()));
    for (kernel::CallOp call : loadCalls)
      for (Value result : call.getResults())
        if (usedInRuns.contains(storageOf(result)))
          declare(Role::Prepared, "prepared" + std::to_string(names.size()),
                  result, false);

    Placement runs =
        Placement::plan(target, kernels, runCalls, buffers, usesVmem);
    Placement load =
        Placement::plan(target, kernels, loadCalls, buffers, false);
    if (int64_t bytes = std::max(runs.scratchBytes, load.scratchBytes);
        bytes > 0) {
      scratch = uniqueName("scratch");
      tpu::DeclareOp::create(builder, entry.getLoc(), Role::Scratch,
                             scratch.strref(), ElementType::U8, Shape{bytes},
                             ElementsAttr(), /*only_at_load=*/false,
                             StringAttr());
    }
    buildEntry(entryName, runs);
    if (!loadCalls.empty())
      buildEntry(loadEntryName, load);
    entry.erase();
    return success();
  }

private:
  StringAttr uniqueName(std::string name) {
    while (!names.insert(name).second)
      name += '_';
    return builder.getStringAttr(name);
  }

  void declare(Role role, const std::string &name, Value tensor,
               bool isUnsigned, ElementsAttr values = {}) {
    StringAttr unique = uniqueName(name);
    auto [known, isNew] = buffers.try_emplace(storageOf(tensor), unique);
    bool onlyAtLoad = role == Role::Constant && usedAtLoad.contains(tensor) &&
                      !usedInRuns.contains(tensor);
    tpu::DeclareOp::create(builder, tensor.getLoc(), role, unique.strref(),
                           elementTypeOf(tensor.getType(), isUnsigned),
                           shapeOf(tensor), values, onlyAtLoad,
                           isNew ? nullptr : known->second);
  }

  void declareSignature() {
    auto declareOne = [&](Role role, std::string name, Value tensor,
                          DictionaryAttr marks) {
      NamedAttrList list(marks);
      if (auto given = dyn_cast_or_null<StringAttr>(list.get(attr::name)))
        name = given.str();
      declare(list.get(attr::weight) ? Role::Constant : role, name, tensor,
              list.get(attr::isUnsigned) != nullptr);
    };
    for (auto [i, argument] : llvm::enumerate(entry.getArguments()))
      declareOne(Role::Input, "arg" + std::to_string(i), argument,
                 entry.getArgAttrDict(i));
    for (auto [i, result] : llvm::enumerate(entry.front().back().getOperands()))
      declareOne(Role::Output, "out" + std::to_string(i), result,
                 entry.getResultAttrDict(i));
  }

  void buildEntry(StringRef name, const Placement &placement) {
    auto function = func::FuncOp::create(builder, entry.getLoc(), name,
                                         builder.getFunctionType({}, {}));
    OpBuilder body = OpBuilder::atBlockBegin(function.addEntryBlock());
    for (const Placement::Step &step : placement.steps) {
      Scalars s(body, step.call->getLoc());
      if (Value tensor = placement.preloaded;
          tensor && &step == &placement.steps.front()) {
        fetch(s, tensor, placement.temporaries.lookup(tensor).offset);
        tpu::WaitOp::create(body, s.location, prefetchSemaphore(target),
                            s.index(1));
      }
      llvm::MapVector<Value, int64_t> fetched;
      if (&step != &placement.steps.back())
        fetched = (&step + 1)->prefetched;
      for (auto [tensor, address] : fetched)
        fetch(s, tensor, address);
      Value count = s.index(std::ssize(fetched));
      launch(s, step, placement);
      if (!fetched.empty())
        tpu::WaitOp::create(body, s.location, prefetchSemaphore(target), count);
    }
    func::ReturnOp::create(body, entry.getLoc());
  }

  void fetch(const Scalars &s, Value tensor, int64_t address) {
    tpu::DmaOp::create(s.builder, s.location, ElementType::U8, Space::Vmem,
                       s.index(address), Shape{1}, Space::Hbm,
                       addressOf(s, buffers[tensor]), Shape{1},
                       s.index(byteSizeOf(tensor)), prefetchSemaphore(target),
                       {}, {}, 0, nullptr);
  }

  static Value addressOf(const Scalars &s, StringAttr buffer) {
    return tpu::BufferOp::create(s.builder, s.location,
                                 s.builder.getIndexType(), buffer);
  }

  void launch(const Scalars &s, const Placement::Step &step,
              const Placement &placement) {
    kernel::CallOp call = step.call;
    SmallVector<Value> addresses;
    Shape homes;
    for (Value tensor : llvm::map_range(call.getOperands(), storageOf)) {
      Placement::Place place = placement.temporaries.lookup(tensor);
      if (step.prefetched.contains(tensor))
        place = {Space::Vmem, step.prefetched.lookup(tensor)};
      homes.push_back(static_cast<int64_t>(place.space));
      addresses.push_back(
          place.space == Space::Vmem
              ? s.index(place.offset)
              : s.add(addressOf(s, buffers.lookup_or(tensor, scratch)),
                      place.offset));
    }
    kernels.lookup<kernel::FuncOp>(call.getCallee()).setHomes(homes);
    auto launched = kernel::LaunchOp::create(s.builder, s.location,
                                             call.getCalleeAttr(), addresses);
    launched->setDiscardableAttrs(call->getDiscardableAttrDictionary());
    launched->setAttr(attr::scratchBytes,
                      builder.getI64IntegerAttr(step.liveScratchBytes));
  }

  const Target &target;
  func::FuncOp entry;
  SymbolTable kernels;
  OpBuilder builder;
  bool usesVmem;
  llvm::StringSet<> names;
  DenseMap<Value, StringAttr> buffers;
  StringAttr scratch;
  DenseSet<Value> usedAtLoad, usedInRuns;
};

struct PlanMemory : impl::PlanMemoryBase<PlanMemory> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp entry = entryOf(getOperation());
    std::optional<Target> target = targetOf(getOperation());
    if (!entry || !target ||
        failed(MemoryPlanner(*target, entry, residency).run()))
      signalPassFailure();
  }
};

} // namespace
} // namespace tpuc

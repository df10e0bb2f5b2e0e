/// In a loop over layers whose weights are fully sharded, each trip begins by
/// waiting for its first weight, because kernels are reordered only within a
/// trip. This pass moves such gathers to the trip before:
///
///   while i < n:                    w = all_gather(ws[0])
///     w = all_gather(ws[i])         while i < n:
///     x = x @ w                       x = x @ w
///     i += 1                          i += 1
///                                     w = all_gather(ws[i])
///
/// The gather no longer feeds its own trip, so it can run during the product.
/// The last trip gathers a weight that nothing reads. That is harmless, because
/// a dynamic_slice clamps its index.

#include "compiler/ir/Explanations.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"
#include "compiler/shard/Timeline.h"

namespace tpuc {
#define GEN_PASS_DEF_PREFETCHGATHERS
#include "compiler/ir/Passes.h.inc"

namespace shard {
namespace {

using namespace stablehlo;

/// The gathered tensors of this trip and of the next may fill this part of HBM.
constexpr int64_t shareOfHbm = 16;
constexpr size_t maxPrefetched = 8;
/// The estimate is rough, so a trip must get shorter by at least this share.
constexpr double leastGain = 0.005;

/// A barrier only orders work, so the values that it passes on are its
/// operands.
Value beforeBarriers(Value value) {
  while (auto barrier = value.getDefiningOp<OptimizationBarrierOp>())
    value = barrier->getOperand(cast<OpResult>(value).getResultNumber());
  return value;
}

class Prefetcher {
public:
  Prefetcher(TaskCosts &costs, WhileOp loop, Block &body)
      : costs(costs), loop(loop), body(body) {}

  void run() {
    SmallVector<Operation *> gathers = choose();
    if (!gathers.empty())
      rotate(gathers);
  }

private:
  Value nextOf(BlockArgument state) const {
    return beforeBarriers(body.back().getOperand(state.getArgNumber()));
  }

  /// Whether a trip can cheaply compute the value that `value` will have in the
  /// next trip. It may depend on counters, which are scalars that depend on
  /// nothing else, and on tensors that the loop does not change.
  bool isPredictable(Value value) {
    value = beforeBarriers(value);
    if (value.getParentBlock() != &body)
      return true;
    // A counter depends on itself, so it counts as predictable meanwhile.
    if (!visited.insert(value).second)
      return true;
    if (auto state = dyn_cast<BlockArgument>(value))
      return nextOf(state) == state ||
             (shapeOf(state).empty() && isPredictable(nextOf(state)));
    Operation *op = value.getDefiningOp();
    return op->getNumRegions() == 0 &&
           (op->hasTrait<Pointwise>() ||
            isa<AllGatherOp, BroadcastInDimOp, ConstantOp, DynamicSliceOp,
                PadOp, PartitionIdOp, ReshapeOp, SliceOp, TransposeOp>(op)) &&
           llvm::all_of(op->getOperands(),
                        [&](Value operand) { return isPredictable(operand); });
  }

  /// Returns the first few gathers of the body, as many as make a trip
  /// shortest.
  SmallVector<Operation *> choose() {
    auto ops =
        llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
    std::vector<Task> tasks = costs.tasksOf(ops);
    Timeline plain(tasks);
    double best = (1 - leastGain) * plain.cycles;
    SmallVector<Operation *> gathers;
    size_t chosen = 0;
    int64_t bytes = 0;
    for (auto [number, op] : llvm::enumerate(ops)) {
      visited.clear();
      if (!isa<AllGatherOp>(op) || op->getNumResults() != 1 ||
          !isPredictable(op->getResult(0)))
        continue;
      int64_t own = byteSizeOf(op->getResult(0));
      if (2 * (bytes += own) > costs.target.hbmBytes() / shareOfHbm ||
          gathers.size() == maxPrefetched)
        break;
      gathers.push_back(op);
      // The gather goes last, and its result is copied into the loop's state.
      Task gather = std::exchange(tasks[number], {});
      tasks.push_back(gather);
      tasks.push_back(
          {kernelStartCyclesOf(costs.target) + copyCyclesOf(costs.target, own),
           false,
           {tasks.size() - 1}});
      if (double cycles = Timeline(tasks).cycles; cycles < best) {
        best = cycles;
        chosen = gathers.size();
      }
    }
    if (chosen == 0 && bytes > 0)
      explain(loop, "overlap",
              Twine("a loop gathers no weight during the trip before: ") +
                  (gathers.empty() ? "it would take too much of HBM"
                                   : "by the estimate, that saves no time"));
    gathers.truncate(chosen);
    return gathers;
  }

  /// Computes a predictable value again, from the state that `mapping` gives.
  Value recompute(OpBuilder &builder, IRMapping &mapping, Value value) const {
    if (Value known = mapping.lookupOrNull(value))
      return known;
    if (value.getParentBlock() != &body)
      return value;
    if (Value before = beforeBarriers(value); before != value) {
      mapping.map(value, recompute(builder, mapping, before));
    } else {
      for (Value operand : value.getDefiningOp()->getOperands())
        recompute(builder, mapping, operand);
      builder.clone(*value.getDefiningOp(), mapping);
    }
    return mapping.lookup(value);
  }

  void rotate(ArrayRef<Operation *> gathers) {
    OpBuilder before(loop), atEnd(&body.back());
    IRMapping first, next;
    for (BlockArgument state : body.getArguments()) {
      first.map(Value(state), loop->getOperand(state.getArgNumber()));
      next.map(Value(state), nextOf(state));
    }
    SmallVector<Value> starts(loop->getOperands());
    for (Operation *gather : gathers) {
      starts.push_back(recompute(before, first, gather->getResult(0)));
      body.back().insertOperands(body.back().getNumOperands(),
                                 recompute(atEnd, next, gather->getResult(0)));
    }
    for (Operation *gather : gathers) {
      Value old = gather->getResult(0);
      loop.getCond().addArgument(old.getType(), old.getLoc());
      old.replaceAllUsesWith(body.addArgument(old.getType(), old.getLoc()));
    }
    OperationState state(loop.getLoc(), loop->getName(), starts,
                         ValueRange(starts).getTypes(), loop->getAttrs());
    for (Region &region : loop->getRegions())
      state.addRegion()->takeBody(region);
    loop->replaceAllUsesWith(
        before.create(state)->getResults().take_front(loop->getNumResults()));
    loop->erase();
    eraseDeadOps(body);
  }

  TaskCosts &costs;
  WhileOp loop;
  Block &body;
  DenseSet<Value> visited;
};

} // namespace
} // namespace shard

namespace {

struct PrefetchGathers : impl::PrefetchGathersBase<PrefetchGathers> {
  void runOnEntry(func::FuncOp entry) override {
    if (!Schedule::of(entry).overlapsDependentWork)
      return;
    for (Block *block : shard::blocksWithCollectives(entry)) {
      auto loop = dyn_cast<stablehlo::WhileOp>(block->getParentOp());
      // Ops are not verified yet, so the state must be seen to match.
      if (!loop || block->getParent() == &loop.getCond() ||
          block->getArgumentTypes() != loop->getOperandTypes() ||
          block->getArgumentTypes() != loop->getResultTypes() ||
          block->getArgumentTypes() != block->back().getOperandTypes())
        continue;
      shard::TaskCosts costs(entry);
      shard::Prefetcher(costs, loop, *block).run();
    }
  }
};

} // namespace
} // namespace tpuc

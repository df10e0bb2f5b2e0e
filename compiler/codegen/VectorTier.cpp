#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Reductions.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/codegen/Arithmetic.h"
#include "compiler/codegen/Tiers.h"
#include "compiler/codegen/VectorPlan.h"
#include "compiler/codegen/VectorRegisters.h"
#include "compiler/ir/Passes.h"

#include "mlir/Transforms/CSE.h"

namespace tpuc {
namespace {

/// The value before a `cvt` to `type` from `from`, if that is what made it.
Value beforeConversion(Value value, ElementType type, ElementType from) {
  auto convert = tpu::skipRetypes(value).getDefiningOp<tpu::ComputeOp>();
  bool matches = convert && convert.getOp() == AluOp::Cvt &&
                 convert.getElement() == type && convert.getFrom() == from;
  return matches ? convert.getInputs()[0] : Value();
}

/// Drops conversions that a store does anyway, or that undo each other.
void dropIdleConversions(Block &body) {
  using enum ElementType;
  for (Operation &op : body) {
    if (auto store = dyn_cast<tpu::VectorStoreOp>(op);
        store && !store.getCombiner())
      if (Value wide = beforeConversion(store.getValue(), store.getElement(),
                                        registerTypeOf(store.getElement()))) {
        store.getValueMutable().set(wide);
        store.setFlushes(store.getElement() == BF16 ||
                         store.getElement() == F8E5M2);
      }
    if (!isa<tpu::ComputeOp>(op))
      continue;
    if (Value wide = beforeConversion(op.getResult(0), I32, I64))
      if (Value narrow = beforeConversion(wide, I64, I32))
        op.getResult(0).replaceAllUsesWith(narrow);
  }
  eraseDeadOps(body);
}

/// Lets a load read a narrow integer without its sign, if all that its users do
/// is to drop the sign.
void loadUnsigned(tpu::VectorLoadOp load) {
  ElementType type = elementTypeOf(load.getType(), /*asUnsigned=*/true);
  auto dropsSign = [&](Operation *user) {
    return isa<tpu::ComputeOp>(user) &&
           beforeConversion(user->getResult(0), type, ElementType::I32);
  };
  if (!isUnsigned(type) || byteSizeOf(type) >= 4 ||
      !llvm::all_of(load->getUsers(), dropsSign))
    return;
  load.setElement(type);
  for (Operation *user : llvm::to_vector(load->getUsers())) {
    OpBuilder builder(user);
    user->replaceAllUsesWith(tpu::RetypeOp::create(
        builder, user->getLoc(), user->getResult(0).getType(), load));
    user->erase();
  }
}

/// Leaves to the scalar unit what is the same for all lanes, and delays each
/// load until it is needed, to spare registers.
void schedule(tpu::VectorLoopOp loop) {
  auto isOutside = [&](Value value) {
    return value.getParentBlock() != loop.getBody();
  };
  for (Operation &op : llvm::make_early_inc_range(*loop.getBody()))
    if (isMemoryEffectFree(&op) && llvm::all_of(op.getOperands(), isOutside))
      op.moveBefore(loop);
  auto firstStore = *loop.getOps<tpu::VectorStoreOp>().begin();
  for (auto load : llvm::to_vector(loop.getOps<tpu::VectorLoadOp>())) {
    Operation *first = firstStore;
    for (Operation *user : load->getUsers())
      first = user->isBeforeInBlock(first) ? user : first;
    load->moveBefore(first);
  }
}

/// Folds what depends only on the indices of unrolled loops, such as the choice
/// among the pieces of a stack, and computes once what their trips share.
void simplifyTrips(tpu::VectorLoopOp loop) {
  for (Operation &op : llvm::make_early_inc_range(*loop.getBody())) {
    OpBuilder builder(&op);
    SmallVector<Value> folded;
    if (isa<arith::SelectOp, arith::CmpIOp, arith::IndexCastOp, arith::AddIOp>(
            op) &&
        succeeded(builder.tryFold(&op, folded)) && !folded.empty())
      op.replaceAllUsesWith(folded);
  }
  IRRewriter rewriter(loop);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, loop);
}

class VectorEmitter {
public:
  VectorEmitter(linalg::LinalgOp op, const LoopNest &nest)
      : op(op), nest(nest), builder(op), s(builder, op.getLoc()) {}

  Refusal run() {
    if (Refusal refusal = describeWork(); !refusal.empty())
      return refusal;
    // An unrolled body may need more vector registers than there are.
    for (;; work.mayUnroll = false) {
      std::optional<VectorPlan> plan =
          VectorPlan::choose(targetOf(op), nest.mostExtents, work);
      if (!plan)
        return "it has more loops than a vector loop";
      builder.setInsertionPoint(op);
      tpu::VectorLoopOp loop = buildLoop(*plan);
      Refusal refusal = selectInstructions(loop);
      if (!refusal.empty())
        loop.erase();
      if (refusal.empty() || plan->unrolled.empty())
        return refusal;
    }
  }

private:
  Refusal describeWork() {
    bool ordered = reducesInOrder(op);
    for (OpOperand &operand : op->getOpOperands()) {
      bool isResult = op.isDpsInit(&operand);
      bool isRead = op.payloadUsesValueFromOperand(&operand);
      if (op.isScalar(&operand) || (!isResult && !isRead))
        continue;
      std::optional<LoopNest::LinearOperand> linear =
          nest.linearize(s, operand);
      if (!linear)
        return "it indexes a tensor in a way that has no strides";
      if (isResult) {
        std::optional<Combiner> combiner =
            ordered || op.getNumReductionLoops() == 0
                ? std::nullopt
                : Combiner::of(op, static_cast<unsigned>(combiners.size()));
        combiners.push_back(combiner);
        work.stores.push_back(linear->strided);
        work.combiners.push_back(combiner ? std::optional(combiner->op)
                                          : std::nullopt);
        storeAddresses.push_back(linear->address);
        isRead &= !combiner;
        work.aluSlots -= combiner ? 1 : 0; // Counted with the store.
      }
      if (isRead) {
        work.loads.push_back(linear->strided);
        loads.emplace_back(&operand, linear->address);
      }
    }
    for (auto [loop, stride] : llvm::enumerate(work.stores[0].strides))
      if (ordered && stride == 0)
        work.orderedLoops.push_back(static_cast<int64_t>(loop));
    work.varyingLoops = nest.varyingLoops();
    op.walk([&](linalg::IndexOp index) {
      work.indexedLoops.push_back(static_cast<int64_t>(index.getDim()));
    });
    for (Operation &inner : *op.getBlock()) {
      tpusim::UnlistedSlots slots = estimateSlots(targetOf(op), &inner);
      work.aluSlots += slots.alu;
      work.eupSlots += slots.eup;
    }
    return {};
  }

  tpu::VectorLoopOp buildLoop(const VectorPlan &plan) {
    LoopNest merged = nest.after(s, plan.merges);
    Shape varying = merged.varyingLoops();
    SmallVector<Value> shape;
    for (auto [along, most] :
         llvm::zip(plan.loops, plan.shapeOf(merged.mostExtents)))
      shape.push_back(llvm::is_contained(varying, along) ? merged.extents[along]
                                                         : s.index(most));
    auto loop = s.create<tpu::VectorLoopOp>(shape);
    builder.createBlock(&loop.getRegion());

    Elements loaded, computed;
    Shape trips = pick(nest.mostExtents, plan.unrolled);
    for (int64_t trip = 0; trip < productOf(trips); ++trip) {
      Shape indices(nest.mostExtents.size());
      for (auto [unrolled, index] : llvm::zip(
               plan.unrolled, delinearize(trip, computeSuffixProduct(trips))))
        indices[unrolled] = index;
      buildTrip(plan, indices, loaded, computed);
    }
    for (auto [place, value] : computed)
      buildStore(plan, place.first, place.second, value);
    if (!plan.unrolled.empty())
      simplifyTrips(loop);
    eraseDeadOps(*loop.getBody());
    return loop;
  }

  /// Values by the number of a load or a store, and their offset in bytes.
  using Elements = llvm::MapVector<std::pair<size_t, int64_t>, Value>;

  /// Builds the body for one trip of the unrolled loops. For a result that
  /// `v.reduce` combines, `computed` has the terms so far.
  void buildTrip(const VectorPlan &plan, ArrayRef<int64_t> indices,
                 Elements &loaded, Elements &computed) {
    // A combined result's own element is never read: any value stands for it.
    auto arguments = llvm::map_to_vector(
        op.getOpOperandsMatchingBBargs(), [&](OpOperand *operand) {
          return op.isScalar(operand)
                     ? operand->get()
                     : s.constant(builder.getZeroAttr(
                           getElementTypeOrSelf(operand->get())));
        });
    for (auto [number, load, strided] : llvm::enumerate(loads, work.loads)) {
      BlockArgument argument = op.getMatchingBlockArgument(load.first);
      int64_t offset = linearize(indices, strided.strides);
      Value &element = loaded[{number, offset}];
      if (!element)
        element = s.create<tpu::VectorLoadOp>(
            argument.getType(), strided.type, s.add(load.second, offset),
            llvm::to_vector_of<int64_t>(plan.stridesOf(strided)));
      arguments[argument.getArgNumber()] = element;
    }
    auto placeOf = [&](size_t result) {
      return std::pair(result, linearize(indices, work.stores[result].strides));
    };
    for (auto [result, argument] : llvm::enumerate(op.getRegionOutputArgs()))
      if (Value earlier = computed.lookup(placeOf(result)))
        arguments[argument.getArgNumber()] = earlier;

    SmallVector<Value> results =
        cloneBody(builder, op, arguments, [&](unsigned index) {
          const auto *dim = llvm::find(plan.loops, index);
          if (dim == plan.loops.end())
            return s.index(indices[index]);
          return s.make<arith::IndexCastOp>(
              builder.getIndexType(),
              s.create<tpu::VectorIotaOp>(builder.getI32Type(),
                                          dim - plan.loops.begin()));
        });
    for (auto [number, result, combiner] :
         llvm::enumerate(results, combiners)) {
      Value &element = computed[placeOf(number)];
      if (combiner && !element) {
        bool isSecond = combiner->operation->getOperand(1) == combiner->value;
        result = result.getDefiningOp()->getOperand(isSecond ? 1 : 0);
      }
      element = result;
    }
  }

  void buildStore(const VectorPlan &plan, size_t result, int64_t offset,
                  Value value) {
    StringAttr by;
    ElementType type = work.stores[result].type;
    if (const std::optional<Combiner> &combiner = combiners[result]) {
      by = builder.getStringAttr(tpu::spell(combiner->op));
      type = elementTypeOf(value.getType(), combiner->isUnsigned);
      if (combiner->isUnsigned && byteSizeOf(type) < 4)
        value = s.make<arith::ExtUIOp>(builder.getI32Type(), value);
    }
    s.create<tpu::VectorStoreOp>(
        type, s.add(storeAddresses[result], offset),
        llvm::to_vector_of<int64_t>(plan.stridesOf(work.stores[result])), value,
        by);
  }

  Refusal selectInstructions(tpu::VectorLoopOp loop) {
    for (Operation &inner : llvm::make_early_inc_range(*loop.getBody())) {
      if (isa<tpu::TpuDialect>(inner.getDialect()) ||
          isa<arith::ConstantOp>(inner))
        continue;
      std::string name = inner.getName().getStringRef().str();
      if (failed(selectArithmetic(&inner)))
        return "the vector unit cannot do " + name;
    }
    dropIdleConversions(*loop.getBody());
    for (auto load : loop.getOps<tpu::VectorLoadOp>())
      loadUnsigned(load);
    schedule(loop);
    if (!assignVectorRegisters(loop, targetOf(op).vector.registers))
      return "it needs more vector registers than there are";
    return {};
  }

  linalg::LinalgOp op;
  const LoopNest &nest;
  OpBuilder builder;
  Scalars s;
  VectorWork work;
  SmallVector<std::pair<OpOperand *, Value>> loads;
  SmallVector<Value> storeAddresses;
  SmallVector<std::optional<Combiner>> combiners;
};

} // namespace

Refusal lowerToVector(linalg::LinalgOp op, const LoopNest &nest) {
  return VectorEmitter(op, nest).run();
}

} // namespace tpuc

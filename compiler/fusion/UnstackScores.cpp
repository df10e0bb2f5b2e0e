/// The gradient of a scan is two loops. The first stacks what the second will
/// need, and for attention that includes tensors as large as the scores. Here
/// the first loop stacks only what those are computed from, and the second
/// computes them again, with the same ops:
///
///   for i: e = exp(q @ k - m)     for i: e = exp(q @ k - m)
///          es[i] = e                     qs[i], ks[i], ms[i] = q, k, m
///   for j: use(es[j])             for j: use(exp(qs[j] @ ks[j] - ms[j]))
///
/// Each loop's scores are then its own, so they need never reach HBM. A mask
/// that the first loop stacks is computed again too.

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Stacks.h"
#include "compiler/analysis/Storage.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/fusion/Masks.h"
#include "compiler/fusion/Recipe.h"
#include "compiler/fusion/Scores.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_UNSTACKSCORES
#include "compiler/ir/Passes.h.inc"

namespace {

/// A later loop's gather of one slice on each trip.
struct Read {
  kernel::GatherOp gather;
  kernel::ControlOp loop;
  Shape numbers;
};

struct Stack {
  BlockArgument argument;
  kernel::ScatterOp scatter;
  /// The slice that each trip writes.
  Shape numbers;
  /// Absent if the stack has any other use.
  std::optional<SmallVector<Read, 1>> reads;
};

/// Given the gather or scatter of one slice, builds the offset of the slice of
/// the same number in a stack of tensors like `model`.
Value buildOffset(const Scalars &s, Operation *op, Value slice, Value model) {
  Value number = s.div(findRunOffset(op), productOf(shapeOf(slice)));
  return s.create<kernel::BoxOp>(RankedTensorType::get({1}, number.getType()),
                                 s.mul(number, productOf(shapeOf(model))));
}

Shape stackShapeOf(Value tensor, int64_t slices) {
  Shape shape = {slices};
  llvm::append_range(shape, shapeOf(tensor));
  return shape;
}

class Unstacker {
public:
  Unstacker(kernel::ControlOp loop, const LoopCounters &counters)
      : loop(loop), body(loop.getFunctions().front()) {
    for (BlockArgument state :
         body.getArguments().take_front(loop.getState().size()))
      if (kernel::ScatterOp scatter = findStacking(state, counters))
        stacks.push_back({state, scatter, *sliceNumbersOf(scatter, counters),
                          readsOf(state, scatter, counters)});
    // Slices of the same number must come from the same trip.
    if (!llvm::all_equal(llvm::map_range(stacks, std::mem_fn(&Stack::numbers))))
      stacks.clear();
  }

  void run(func::FuncOp entry) {
    if (stacks.empty() || !chooseScores())
      return;
    Masks masks(entry);
    auto isRemade = [&](Value tensor) {
      Operation *op = tensor.getDefiningOp();
      return producers.contains(op) || rowWork.contains(op) ||
             masks.isWorthRemaking(tensor);
    };
    Recipe recipe;
    int64_t savedBytes = 0;
    for (Stack &stack : stacks) {
      Value base = View::of(stack.scatter.getSlices()).base;
      if (stack.reads && (producers.contains(base.getDefiningOp()) ||
                          (masks.reachesScores(
                               loop.getResult(stack.argument.getArgNumber())) &&
                           masks.followsFromIndices(base)))) {
        dropped.push_back(&stack);
        recipe.add(stack.scatter.getSlices(), isRemade);
        savedBytes += byteSizeOf(stack.scatter.getSlices());
      }
    }
    for (Value source : recipe.sources)
      savedBytes -= isCaptured(source) ? 0 : byteSizeOf(source);
    if (savedBytes <= 0)
      return;
    passOn(recipe.sources.getArrayRef());
    recompute(recipe);
    dropStacks();
  }

private:
  std::optional<SmallVector<Read, 1>> readsOf(BlockArgument stack,
                                              kernel::ScatterOp scatter,
                                              const LoopCounters &counters) {
    SmallVector<Read, 1> reads;
    for (OpOperand &use : loop.getResult(stack.getArgNumber()).getUses()) {
      auto reader = dyn_cast<kernel::ControlOp>(use.getOwner());
      if (!reader || !reader.getRepeats())
        return std::nullopt;
      func::FuncOp its = reader.getFunctions().front();
      for (Operation *op : its.getArgument(use.getOperandNumber()).getUsers()) {
        auto gather = dyn_cast<kernel::GatherOp>(op);
        if (!gather || findWriterOf(gather) != scatter)
          return std::nullopt;
        reads.push_back({gather, reader, *sliceNumbersOf(gather, counters)});
      }
    }
    return reads;
  }

  /// Takes the scores that only stacks keep from being recomputed.
  bool chooseScores() {
    auto isDroppable = [&](OpOperand *use) {
      return llvm::any_of(stacks, [&](const Stack &stack) {
        return stack.scatter == use->getOwner() && stack.reads;
      });
    };
    for (Scores &scores : Scores::allIn(body)) {
      auto escapes = std::exchange(scores.escapes, {});
      if (!escapes.empty() && llvm::all_of(escapes, isDroppable) &&
          scores.areWorthRecomputing()) {
        producers.insert_range(scores.producers);
        for (linalg::GenericOp reducer : scores.reducers)
          if (!reducer->hasAttr(attr::matrix))
            addRowWork(reducer.getResult(0));
      }
    }
    return !producers.empty();
  }

  /// Work on the rows' maxima and sums is repeated too, because a kernel that
  /// accumulates over the keys can store only the results of its reductions.
  void addRowWork(Value rows) {
    forEachUse(rows, [&](OpOperand &use) {
      auto user = dyn_cast<linalg::GenericOp>(use.getOwner());
      if (user && isElementwise(user) &&
          productOf(shapeOf(user.getResult(0))) == productOf(shapeOf(rows)) &&
          rowWork.insert(user).second)
        addRowWork(user.getResult(0));
    });
  }

  bool isCaptured(Value tensor) {
    auto argument = dyn_cast<BlockArgument>(tensor);
    return argument && argument.getArgNumber() >= loop.getState().size();
  }

  /// Makes the sources available after the loop. Each that changes from trip to
  /// trip gets a stack, unless it has one.
  void passOn(ArrayRef<Value> sources) {
    SmallVector<Value> state(loop.getState());
    DenseMap<Value, unsigned> numbers;
    for (Stack &stack : stacks)
      if (View view = View::of(stack.scatter.getSlices());
          view.layout.isWhole(productOf(shapeOf(view.base))))
        numbers[view.base] = stack.argument.getArgNumber();
    for (Value source : sources)
      if (isCaptured(source))
        invariants[source] =
            loop.getOperand(cast<BlockArgument>(source).getArgNumber());
    for (Value source : sources)
      if (!invariants.contains(source) &&
          numbers.try_emplace(source, state.size()).second)
        state.push_back(addStack(source, state.size()));
    replaceLoop(state, llvm::to_vector(llvm::seq(loop.getNumResults())));
    for (Value source : sources)
      if (!invariants.contains(source))
        stacked[source] = loop.getResult(numbers.at(source));
  }

  /// Adds it to the body as the state of that `number`, and returns its first
  /// value.
  Value addStack(Value tensor, unsigned number) {
    Operation *end = &body.front().back();
    OpBuilder builder(loop);
    Scalars s(builder, tensor.getLoc());
    Value empty =
        createEmpty(builder, s.location,
                    stackShapeOf(tensor, std::ssize(stacks.front().numbers)),
                    getElementTypeOrSelf(tensor));
    static_cast<void>(
        body.insertArgument(number, empty.getType(), {}, s.location));
    body.setArgAttr(number, attr::donated, builder.getUnitAttr());
    builder.setInsertionPoint(end);
    kernel::ScatterOp model = stacks.front().scatter;
    Value slice =
        createReshape(builder, s.location, tensor, stackShapeOf(tensor, 1));
    Value offset = buildOffset(s, model, model.getSlices(), tensor);
    Value next = s.create<kernel::ScatterOp>(
        empty.getType(), slice, body.getArgument(number), offset,
        computeSuffixProduct(shapeOf(tensor)));
    end->insertOperands(number, next);
    return empty;
  }

  /// The first results of the new loop stand for those that are `kept`.
  void replaceLoop(ArrayRef<Value> state, ArrayRef<unsigned> kept) {
    OpBuilder builder(loop);
    auto next = kernel::ControlOp::create(
        builder, loop.getLoc(), ValueRange(state).getTypes(), loop.getBodies(),
        state, loop.getCaptured(), /*repeats=*/true, loop.getAsserts());
    for (auto [number, result] : llvm::zip(kept, next.getResults()))
      loop.getResult(number).replaceAllUsesWith(result);
    std::exchange(loop, next).erase();
    updateSignature(body);
  }

  /// Gathers that read the same trip's slices share one copy of the ops.
  void recompute(const Recipe &recipe) {
    llvm::MapVector<Operation *, SmallVector<std::pair<Read, Value>, 1>> byLoop;
    for (Stack *stack : dropped)
      for (const Read &read : *stack->reads)
        byLoop[read.loop].emplace_back(read, stack->scatter.getSlices());
    for (auto &[reader, reads] : byLoop) {
      llvm::sort(reads, [](const auto &a, const auto &b) {
        return a.first.gather->isBeforeInBlock(b.first.gather);
      });
      std::map<Shape, IRMapping> bySlices;
      for (auto &[read, slice] : reads) {
        OpBuilder builder(read.gather);
        auto [entry, isNew] = bySlices.try_emplace(read.numbers);
        IRMapping &copies = entry->second;
        if (isNew) {
          for (Value source : recipe.sources)
            copies.map(source, fetch(builder, read, source));
          for (Operation *op : recipe.ops)
            builder.clone(*op, copies);
        }
        read.gather.replaceAllUsesWith(
            createReshape(builder, read.gather.getLoc(), copies.lookup(slice),
                          shapeOf(read.gather)));
      }
      auto control = cast<kernel::ControlOp>(reader);
      eraseDeadOps(control.getFunctions().front().front());
      dropUnusedCaptures(control);
    }
  }

  /// The value that `source` had in the trip whose slice is read.
  Value fetch(OpBuilder &builder, Read &read, Value source) const {
    func::FuncOp reader = read.loop.getFunctions().front();
    if (Value invariant = invariants.lookup(source))
      return capture(read.loop, reader, invariant);
    Scalars s(builder, source.getLoc());
    Value offset = buildOffset(s, read.gather, read.gather, source);
    Value slice = s.create<kernel::GatherOp>(
        cast<ShapedType>(source.getType()).clone(stackShapeOf(source, 1)),
        capture(read.loop, reader, stacked.at(source)), offset,
        computeSuffixProduct(shapeOf(source)));
    return createReshape(builder, s.location, slice, shapeOf(source));
  }

  /// Removes the stacks that nothing reads any more.
  void dropStacks() {
    llvm::BitVector isGone(body.getNumArguments());
    for (Stack &stack : stacks)
      if (unsigned number = stack.argument.getArgNumber();
          loop.getResult(number).use_empty())
        isGone.set(number);
    SmallVector<unsigned> kept;
    SmallVector<Value> state;
    for (auto [number, value] : llvm::enumerate(loop.getState())) {
      if (!isGone[number]) {
        kept.push_back(number);
        state.push_back(value);
      }
    }
    for (unsigned number : llvm::reverse(llvm::to_vector(isGone.set_bits())))
      body.front().back().eraseOperand(number);
    eraseDeadOps(body.front());
    static_cast<void>(body.eraseArguments(isGone));
    replaceLoop(state, kept);
  }

  kernel::ControlOp loop;
  func::FuncOp body;
  SmallVector<Stack, 0> stacks;
  SmallVector<Stack *> dropped;
  DenseSet<Operation *> producers, rowWork;
  /// For each source, the tensor outside the loop that it is, or its stack.
  DenseMap<Value, Value> invariants, stacked;
};

struct UnstackScores : impl::UnstackScoresBase<UnstackScores> {
  void runOnEntry(func::FuncOp entry) override {
    for (func::FuncOp graph : graphsOf(entry)) {
      if (graph == entry || Scores::allIn(graph).empty())
        continue;
      LoopCounters counters(entry);
      if (kernel::ControlOp loop = counters.callerOf(graph);
          loop && loop.getRepeats())
        Unstacker(loop, counters).run(entry);
    }
    for (func::FuncOp graph : graphsOf(entry))
      eraseDeadOps(graph.front());
  }
};

} // namespace
} // namespace tpuc

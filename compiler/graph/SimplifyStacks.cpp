/// Since the trips of a loop write every slice of a stack once, two things
/// follow.
///
/// The stack's first value is never seen, so it need not be filled in:
///
///   ys = zeros()                            ys = empty()
///   for i: ys[i] = f(i)                     for i: ys[i] = f(i)
///
/// And a loop that updates each slice of one tensor, and stacks the results,
/// can work on that tensor itself. This is how a scan passes on the caches of
/// its layers. `elide-copies` then updates them where they lie:
///
///   ys = zeros()                            ys = xs
///   for i: ys[i] = update(xs[i])            for i: ys[i] = update(ys[i])

#include "compiler/analysis/Stacks.h"
#include "compiler/analysis/Storage.h"
#include "compiler/analysis/StridedLayout.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_SIMPLIFYSTACKS
#include "compiler/ir/Passes.h.inc"

namespace {

/// If the scatter writes an updated copy of the same slice of a captured
/// tensor, which the body reads in no other way, returns that tensor.
BlockArgument findUpdatedSource(kernel::ControlOp loop,
                                kernel::ScatterOp scatter,
                                const LoopCounters &counters) {
  auto gather = windowOf(scatter.getSlices()).getDefiningOp<kernel::GatherOp>();
  if (!gather || !findRunOffset(gather) ||
      productOf(shapeOf(gather)) != productOf(shapeOf(scatter.getSlices())) ||
      !counters.areEqual(findRunOffset(gather), findRunOffset(scatter)))
    return {};
  auto source = dyn_cast<BlockArgument>(gather.getSource());
  bool suits = source && source.hasOneUse() &&
               source.getArgNumber() >= loop.getState().size() &&
               source.getType() == scatter.getType();
  return suits ? source : nullptr;
}

/// A scan's gradient stacks the state that each trip starts with. That takes a
/// copy, but an ordinary one can be written wherever the stack lies. It comes
/// first in the body, so that the next state can then overwrite the old.
void copyArgumentFirst(kernel::ScatterOp scatter) {
  View slices = View::of(scatter.getSlices());
  if (!isa<BlockArgument>(slices.base) ||
      !slices.layout.isWhole(productOf(shapeOf(slices.base))))
    return;
  OpBuilder builder = OpBuilder::atBlockBegin(scatter->getBlock());
  Value copy = createCopy(builder, scatter.getLoc(), slices.base);
  scatter.getSlicesMutable().set(
      createReshape(builder, scatter.getLoc(), copy, slices.layout.shape));
}

void simplify(kernel::ControlOp loop, const LoopCounters &counters) {
  func::FuncOp body = loop.getFunctions().front();
  size_t stateCount = loop.getState().size();
  for (size_t i = 0; i < stateCount; ++i) {
    BlockArgument stack = body.getArgument(i);
    kernel::ScatterOp scatter = findStacking(stack, counters);
    if (!scatter)
      continue;
    if (BlockArgument source = findUpdatedSource(loop, scatter, counters)) {
      unsigned number = source.getArgNumber();
      loop.setOperand(i, loop.getOperand(number));
      source.replaceAllUsesWith(stack);
      loop.getCapturedMutable().erase(number - stateCount);
      static_cast<void>(body.eraseArgument(number));
    } else {
      copyArgumentFirst(scatter);
      OpBuilder builder(loop);
      loop.setOperand(i, createEmpty(builder, loop.getLoc(), shapeOf(stack),
                                     getElementTypeOrSelf(stack)));
    }
  }
}

struct SimplifyStacks : impl::SimplifyStacksBase<SimplifyStacks> {
  void runOnEntry(func::FuncOp entry) override {
    LoopCounters counters(entry);
    for (auto control : opsInGraphs<kernel::ControlOp>(entry))
      if (control.getRepeats())
        simplify(control, counters);
    for (func::FuncOp graph : graphsOf(entry))
      eraseDeadOps(graph.front());
  }
};

} // namespace
} // namespace tpuc

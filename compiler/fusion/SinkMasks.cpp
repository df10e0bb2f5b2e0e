/// A model often builds its mask once, before a loop over its layers, and JAX's
/// differentiation moves a mask there too. To the loop's body it is then just
/// data. Here the body gets its own copies of the ops that derive the mask from
/// indices, so that later passes see what it hides:
///
///   mask = arange(n) <= position            for layer:
///   for layer:                                mask = arange(n) <= position
///     attend(layer, mask)                     attend(layer, mask)

#include "compiler/fusion/Liveness.h"
#include "compiler/fusion/Masks.h"
#include "compiler/fusion/Recipe.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {
#define GEN_PASS_DEF_SINKMASKS
#include "compiler/ir/Passes.h.inc"

namespace {

void sink(Value mask, BlockArgument argument, kernel::ControlOp control,
          Masks &masks) {
  auto body = cast<func::FuncOp>(argument.getOwner()->getParentOp());
  Recipe recipe;
  recipe.add(mask, [&](Value tensor) { return masks.isWorthRemaking(tensor); });
  IRMapping copies;
  for (Value source : recipe.sources)
    copies.map(source, capture(control, body, source));
  OpBuilder builder = OpBuilder::atBlockBegin(&body.front());
  for (Operation *op : recipe.ops)
    builder.clone(*op, copies);
  // A fence would have the copy written to memory.
  for (OpOperand &use : llvm::make_early_inc_range(argument.getUses()))
    if (!isa<kernel::FenceOp>(use.getOwner()))
      use.set(copies.lookup(mask));
  for (auto fence : body.getOps<kernel::FenceOp>())
    for (size_t i = fence.getTensors().size(); i-- > 0;)
      if (fence.getTensors()[i] == argument)
        fence.getTensorsMutable().erase(i);
}

void sinkMasksInto(kernel::ControlOp control, Masks &masks) {
  int64_t unit = spanUnitOf(targetOf(control));
  bool hasChanged = false;
  for (unsigned i : llvm::seq<unsigned>(control.getState().size(),
                                        control.getNumOperands())) {
    Value tensor = control.getOperand(i);
    if (!isa<RankedTensorType>(tensor.getType()) ||
        productOf(shapeOf(tensor)) <= unit)
      continue;
    for (func::FuncOp body : control.getFunctions()) {
      if (masks.reachesScores(body.getArgument(i)) &&
          masks.followsFromIndices(tensor)) {
        sink(tensor, body.getArgument(i), control, masks);
        hasChanged = true;
      }
    }
  }
  if (hasChanged)
    dropUnusedCaptures(control);
}

struct SinkMasks : impl::SinkMasksBase<SinkMasks> {
  void runOnEntry(func::FuncOp entry) override {
    auto controls = opsInGraphs<kernel::ControlOp>(entry);
    if (controls.empty() || !Schedule::of(entry).skipsMaskedBlocks)
      return;
    Masks masks(entry);
    // Outer loops come first, so a mask sinks through any number of them.
    for (kernel::ControlOp control : controls)
      sinkMasksInto(control, masks);
    for (func::FuncOp graph : graphsOf(entry))
      eraseDeadOps(graph.front());
  }
};

} // namespace
} // namespace tpuc

/// A program has no hidden state for `stablehlo.rng` to advance. Its numbers
/// differ from trip to trip because the loops around it count their trips.

#include "compiler/import/stablehlo/StablehloExpansion.h"

namespace tpuc {

using stablehlo::WhileOp;

Value scatteredTripNumber(StablehloBuilder &b, Operation *op) {
  // Any large odd factor maps different counters to different numbers. This one
  // has 53 bits, so that a double holds it.
  constexpr int64_t factor = 0x13C6EF372FE94F;
  auto loop = op->getParentOfType<WhileOp>();
  if (!loop)
    return {};
  Region &region = loop.getCond().isAncestor(op->getParentRegion())
                       ? loop.getCond()
                       : loop.getBody();
  Value counter = region.getArgument(loop.getNumOperands() - 1);
  return b.apply("multiply", {counter, b.full(counter.getType(), factor)});
}

/// Adds a trip counter to a loop's state. It starts from `scatteredTripNumber`
/// of the enclosing loop, so the innermost counter alone identifies a trip of
/// the whole nest.
static void addCounter(WhileOp loop) {
  StablehloBuilder b(loop);
  Type type = RankedTensorType::get(
      {}, b.builder.getIntegerType(64, /*isSigned=*/false));
  Value start = scatteredTripNumber(b, loop);
  SmallVector<Value> state = loop.getInputs();
  state.push_back(start ? start : b.full(type, 0));
  SmallVector<Type> types(loop.getResultTypes());
  types.push_back(type);
  auto counted =
      WhileOp::create(b.builder, loop.getLoc(), types, state, loop->getAttrs());
  counted.getCond().takeBody(loop.getCond());
  counted.getBody().takeBody(loop.getBody());
  loop.replaceAllUsesWith(counted.getResults().drop_back());
  loop.erase();

  counted.getCond().addArgument(type, b.location);
  Value counter = counted.getBody().addArgument(type, b.location);
  if (counted.getBody().front().empty())
    return;
  Operation *exit = &counted.getBody().front().back();
  b.builder.setInsertionPoint(exit);
  exit->insertOperands(exit->getNumOperands(),
                       b.apply("add", {counter, b.full(type, 1)}));
}

LogicalResult countTrips(func::FuncOp entry) {
  SmallVector<Operation *> draws;
  entry.walk([&](stablehlo::RngOp draw) { draws.push_back(draw); });
  llvm::SetVector<Operation *> loops;
  for (Operation *draw : draws) {
    if (auto other = draw->getParentOfType<LoopLikeOpInterface>())
      return emitError(draw->getLoc(),
                       "unsupported operation 'stablehlo.rng' in a '")
             << other->getName() << "'; use 'stablehlo.while'";
    SmallVector<Operation *> around;
    for (Operation *op = draw; (op = op->getParentOfType<WhileOp>());)
      around.push_back(op);
    loops.insert_range(llvm::reverse(around));
  }
  for (Operation *loop : loops)
    addCounter(cast<WhileOp>(loop));
  return success();
}

} // namespace tpuc

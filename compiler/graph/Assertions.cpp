#include "compiler/graph/Assertions.h"

#include "compiler/analysis/BodySlice.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/builders/Scalars.h"
#include "compiler/ir/Locations.h"

namespace tpuc {
namespace {

Value negated(const Scalars &s, Value flag) {
  return s.make<arith::XOrIOp>(flag, s.boolean(true));
}

/// Builds a generic that computes whether `condition` is true everywhere. It
/// reduces over only the iteration dimensions that the condition depends on.
Value holdsEverywhere(linalg::GenericOp generic, Value condition,
                      BodySlice &needed) {
  OpBuilder builder(generic);
  Location location = generic.getLoc();
  Shape iterDims = needed.listOfDims();
  GenericBuilder all(builder, location,
                     pick(generic.getStaticLoopRanges(), iterDims));
  SmallVector<size_t> positions = needed.addInputsTo(all);
  if (iterDims.empty())
    all.addFreshOutput(builder.getI1Type(), all.mapOf({}));
  else
    all.addOutput(createSplat(builder, location, {}, builder.getBoolAttr(true)),
                  all.mapOf({}));
  auto body = [&](OpBuilder &inner, ValueRange inputs, ValueRange outputs) {
    Value holds =
        needed.clone(inner, pick(inputs, positions)).lookup(condition);
    if (!iterDims.empty())
      holds = arith::AndIOp::create(inner, location, outputs[0], holds);
    return SmallVector<Value>{holds};
  };
  return all.build(body).getResult(0);
}

} // namespace

bool holdsAssertion(Operation *op) {
  return op->walk([](cf::AssertOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

void guardAssertions(scf::IfOp branch) {
  for (Region &side : branch->getRegions()) {
    for (auto assertion : side.getOps<cf::AssertOp>()) {
      OpBuilder builder(assertion);
      Scalars s(builder, assertion.getLoc());
      Value isSkipped = &side == &branch.getThenRegion()
                            ? negated(s, branch.getCondition())
                            : branch.getCondition();
      assertion.getArgMutable().set(s.either(isSkipped, assertion.getArg()));
    }
  }
}

void assertElementOf(cf::AssertOp assertion, Value holds) {
  OpBuilder builder(assertion);
  assertion.getArgMutable().set(
      tensor::ExtractOp::create(builder, assertion.getLoc(), holds, {}));
}

void replaceByCheck(cf::AssertOp assertion) {
  OpBuilder builder(assertion);
  Scalars s(builder, assertion.getLoc());
  Value fails = s.make<arith::IndexCastUIOp>(builder.getIndexType(),
                                             negated(s, assertion.getArg()));
  s.create<tpu::CheckOp>(fails, s.index(1),
                         SourcePlace::of(s.location).before(assertion.getMsg()),
                         ValueRange());
  assertion.erase();
}

void hoistAssertions(linalg::GenericOp generic) {
  for (auto assertion :
       llvm::to_vector(generic.getBody()->getOps<cf::AssertOp>())) {
    BodySlice needed(generic, assertion.getArg());
    if (needed.readsResult())
      continue;
    Value holds = holdsEverywhere(generic, assertion.getArg(), needed);
    assertion->moveBefore(generic);
    assertElementOf(assertion, holds);
  }
}

LogicalResult refuseAssertionsLeftIn(func::FuncOp graph) {
  auto refuse = [&](cf::AssertOp assertion) -> WalkResult {
    if (assertion->getParentOp() == graph)
      return WalkResult::advance();
    return emitError(assertion.getLoc(),
                     "unsupported operation 'cf.assert' in a loop of a linalg "
                     "body, or on the running result of a reduction");
  };
  return failure(graph.walk(refuse).wasInterrupted());
}

} // namespace tpuc

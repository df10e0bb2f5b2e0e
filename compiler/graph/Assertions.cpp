#include "compiler/graph/Assertions.h"

#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
namespace {

Value negated(const Scalars &s, Value flag) {
  return s.make<arith::XOrIOp>(flag, s.boolean(true));
}

/// The operands, ops and iteration dimensions that one value in a generic's
/// body depends on.
struct Dependences {
  Dependences(linalg::GenericOp generic, Value root)
      : iterDims(generic.getNumLoops()) {
    llvm::SetVector<Value> values;
    values.insert(root);
    for (size_t i = 0; i < values.size(); ++i) {
      Value value = values[i];
      if (value.getParentBlock() != generic.getBody())
        continue;
      if (auto argument = dyn_cast<BlockArgument>(value)) {
        OpOperand *operand = generic.getMatchingOpOperand(argument);
        operands.push_back(operand);
        iterDims |=
            ~getUnusedDimsBitVector(generic.getMatchingIndexingMap(operand));
        continue;
      }
      ops.insert(value.getDefiningOp());
      value.getDefiningOp()->walk([&](Operation *op) {
        values.insert_range(op->getOperands());
        if (auto index = dyn_cast<linalg::IndexOp>(op))
          iterDims.set(index.getDim());
      });
    }
  }

  SmallVector<OpOperand *> operands;
  DenseSet<Operation *> ops;
  llvm::SmallBitVector iterDims;
};

/// Builds a generic that computes whether `condition` is true everywhere. It
/// reduces over only the iteration dimensions that the condition depends on.
Value holdsEverywhere(linalg::GenericOp generic, Value condition,
                      const Dependences &needed) {
  OpBuilder builder(generic);
  Location location = generic.getLoc();
  Shape iterDims(llvm::to_vector_of<int64_t>(needed.iterDims.set_bits()));
  auto extents = generic.getStaticLoopRanges();
  GenericBuilder all(builder, location,
                     llvm::map_to_vector(iterDims, [&](int64_t iterDim) {
                       return extents[iterDim];
                     }));
  auto positions = llvm::map_to_vector(needed.operands, [&](OpOperand *input) {
    return all.addInput(
        input->get(),
        compressDims(generic.getMatchingIndexingMap(input), ~needed.iterDims));
  });
  if (iterDims.empty())
    all.addFreshOutput(builder.getI1Type(), all.mapOf({}));
  else
    all.addOutput(createSplat(builder, location, {}, builder.getBoolAttr(true)),
                  all.mapOf({}));
  auto body = [&](OpBuilder &inner, ValueRange inputs, ValueRange outputs) {
    IRMapping mapping;
    for (auto [input, position] : llvm::zip(needed.operands, positions))
      mapping.map(generic.getMatchingBlockArgument(input), inputs[position]);
    for (Operation &op : *generic.getBody())
      if (needed.ops.contains(&op))
        inner.clone(op, mapping)->walk([&](linalg::IndexOp index) {
          index.setDim(llvm::find(iterDims, index.getDim()) - iterDims.begin());
        });
    Value holds = mapping.lookup(condition);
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
    Dependences needed(generic, assertion.getArg());
    if (llvm::any_of(needed.operands, [&](OpOperand *operand) {
          return generic.isDpsInit(operand);
        }))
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

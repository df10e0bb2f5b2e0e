#include "compiler/Locations.h"
#include "compiler/Passes.h"
#include "compiler/front/StablehloLowering.h"

namespace tpuc {
#define GEN_PASS_DEF_STABLEHLOTOLINALG
#include "compiler/Passes.h.inc"

namespace {

using Results = StablehloLowering::Results;

bool isStablehlo(Operation *op) {
  return isa_and_nonnull<stablehlo::StablehloDialect, chlo::ChloDialect,
                         sdy::SdyDialect>(op->getDialect());
}

Results lowerOp(Operation *op, const IRMapping &lowered) {
  using namespace stablehlo;
  StablehloLowering lowering(op, lowered, namedLocationOf(op));
  return llvm::TypeSwitch<Operation *, Results>(op)
      .Case<ConstantOp, IotaOp, BroadcastInDimOp, ReshapeOp, TransposeOp,
            ReverseOp, SliceOp, ConcatenateOp, PadOp, DynamicSliceOp,
            DynamicUpdateSliceOp, GatherOp, ScatterOp, CustomCallOp,
            DotGeneralOp, ConvolutionOp, ReduceOp, ReduceWindowOp,
            SelectAndScatterOp, SortOp, chlo::TopKOp>(
          [&](auto typed) { return lowering.lower(typed); })
      .Case<OptimizationBarrierOp, sdy::ShardingConstraintOp>([&](auto) {
        return llvm::map_to_vector(op->getOperands(), [&](Value value) {
          return lowered.lookupOrDefault(value);
        });
      })
      .Default([&](auto) { return lowering.lowerElementwise(); });
}

/// Moves the signs of the entry's types into attributes. The old arguments stay
/// until the ops that read their signs are gone.
void addSignlessSignature(func::FuncOp entry, IRMapping &lowered) {
  UnitAttr mark = UnitAttr::get(entry.getContext());
  for (BlockArgument argument : llvm::to_vector(entry.getArguments())) {
    if (hasUnsignedElements(argument))
      entry.setArgAttr(argument.getArgNumber(), attr::isUnsigned, mark);
    lowered.map(argument,
                entry.front().addArgument(signlessOf(argument.getType()),
                                          argument.getLoc()));
  }
  for (OpOperand &result : entry.front().getTerminator()->getOpOperands())
    if (hasUnsignedElements(result.get()))
      entry.setResultAttr(result.getOperandNumber(), attr::isUnsigned, mark);
}

LogicalResult lowerEntry(func::FuncOp entry) {
  Block &body = entry.front();
  unsigned argumentCount = body.getNumArguments();
  IRMapping lowered;
  addSignlessSignature(entry, lowered);

  SmallVector<Operation *> replaced;
  for (Operation &op : llvm::make_early_inc_range(body)) {
    if (!isStablehlo(&op)) {
      op.walk([&](Operation *user) {
        for (OpOperand &use : user->getOpOperands())
          use.set(lowered.lookupOrDefault(use.get()));
      });
      continue;
    }
    Results results = lowerOp(&op, lowered);
    if (failed(results))
      return failure();
    auto expected = llvm::map_to_vector(op.getResultTypes(), signlessOf);
    TypeRange actual = ValueRange(*results).getTypes();
    if (actual != expected)
      return op.emitOpError("should give ") << actual;
    lowered.map(op.getResults(), *results);
    replaced.push_back(&op);
  }

  for (Operation *op : llvm::reverse(replaced))
    op->erase();
  body.eraseArguments(0, argumentCount);
  entry.setType(FunctionType::get(entry.getContext(), body.getArgumentTypes(),
                                  body.getTerminator()->getOperandTypes()));
  eraseDeadOps(body);
  return success();
}

struct StablehloToLinalg : impl::StablehloToLinalgBase<StablehloToLinalg> {
  void runOnOperation() override {
    func::FuncOp entry = entryOf(getOperation());
    if (!entry || failed(lowerEntry(entry)))
      signalPassFailure();
  }
};

} // namespace
} // namespace tpuc

#include "compiler/import/stablehlo/ElementRegions.h"

#include "compiler/ir/Kernel.h"
#include "compiler/ir/Passes.h"

namespace tpuc {

void buildElementRegion(
    Region &region, Location location, TypeRange arguments,
    function_ref<SmallVector<Value>(OpBuilder &, ValueRange)> body) {
  OpBuilder builder(location.getContext());
  Block *block =
      builder.createBlock(&region, {}, arguments,
                          SmallVector<Location>(arguments.size(), location));
  kernel::ReturnOp::create(builder, location,
                           body(builder, block->getArguments()));
  eraseDeadOps(*block);
}

bool isPlainArithmetic(Region &region) {
  return llvm::all_of(region.getArgumentTypes(),
                      [](Type type) {
                        return type.isInteger(1) ||
                               type.getIntOrFloatBitWidth() % 8 == 0;
                      }) &&
         llvm::all_of(region.front().without_terminator(), [](Operation &op) {
           return isa<arith::ArithDialect, math::MathDialect>(op.getDialect());
         });
}

void widenFloats(Region &region) {
  auto isNarrow = [](Type type) {
    return isa<FloatType>(type) && !type.isF32();
  };
  bool rounds = false;
  for (Operation &op : region.getOps()) {
    bool givesNarrow = llvm::any_of(op.getResultTypes(), isNarrow);
    if (isa<CastOpInterface>(op) &&
        (givesNarrow || llvm::any_of(op.getOperandTypes(), isNarrow)))
      return;
    rounds |= givesNarrow && !isa<arith::ConstantOp, arith::SelectOp,
                                  arith::MaximumFOp, arith::MinimumFOp>(op);
  }
  if (!rounds)
    return;
  Builder builder(region.front().back().getContext());
  auto widen = [&](ValueRange values) {
    for (Value value : values)
      if (isNarrow(value.getType()))
        value.setType(builder.getF32Type());
  };
  widen(region.getArguments());
  for (Operation &op : region.getOps()) {
    widen(op.getResults());
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      if (auto real = dyn_cast<FloatAttr>(constant.getValue()))
        constant.setValueAttr(
            builder.getFloatAttr(constant.getType(), real.getValueAsDouble()));
  }
}

/// Unlike `ConstantFolder`, this goes on past an op that does not fold, whose
/// result a select may well discard.
bool keepsState(Region &region, ArrayRef<Attribute> state) {
  DenseMap<Value, Attribute> known;
  for (BlockArgument argument : region.getArguments())
    known[argument] = state[argument.getArgNumber() % state.size()];
  auto valuesOf = [&](ValueRange values) {
    return llvm::map_to_vector(
        values, [&](Value value) { return known.lookup(value); });
  };
  for (Operation &op : region.front().without_terminator()) {
    // Folding may rewrite an op in place, and then gives no result.
    OwningOpRef<Operation *> copy = op.clone();
    SmallVector<OpFoldResult> folded;
    if (failed(copy.get()->fold(valuesOf(op.getOperands()), folded)))
      continue;
    for (auto [result, value] : llvm::zip(op.getResults(), folded)) {
      Attribute constant = isa<Value>(value) ? known.lookup(cast<Value>(value))
                                             : cast<Attribute>(value);
      known[result] = constant;
    }
  }
  return llvm::equal(valuesOf(region.front().back().getOperands()), state);
}

} // namespace tpuc

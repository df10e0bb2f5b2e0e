#include "compiler/shard/WorkCost.h"

#include "compiler/import/stablehlo/ProductPrecision.h"
#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc::shard {

using namespace stablehlo;

static int64_t passesOf(Operation *op) {
  bool isWide = getElementTypeOrSelf(op->getOperand(0)).isF32();
  return isWide ? std::max(precisionPassesOf(op), passesAskedBy(op)) : 1;
}

/// Estimates the MXU cycles of a contraction. The right operand is assumed to
/// be the weights, and is padded to whole tiles.
static double matrixCyclesOf(const Target &target, Operation *op,
                             const Rule &rule, ArrayRef<Shape> shapes) {
  int64_t depth = 1, columns = 1;
  for (auto [extent, factor] : llvm::zip(shapes[1], rule.ties[1])) {
    if (factor < 0 || rule.factors[factor].reduces)
      depth *= extent;
    else if (!llvm::is_contained(rule.ties[0], factor))
      columns *= extent;
  }
  int64_t rows = productOf(shapes[2]) / std::max<int64_t>(columns, 1);
  tpusim::MatrixUnitSpec mxu(target);
  return mxu.streamingCyclesOnChip(
      {.rows = rows * passesOf(op),
       .depth = depth,
       .columns = columns,
       .type = mxu.paceOf(elementTypeOf(op->getOperand(0).getType()),
                          elementTypeOf(op->getOperand(1).getType()))});
}

double workCyclesOf(const Target &target, Operation *op, const Rule &rule,
                    ArrayRef<Shape> shapes) {
  // Views cost nothing.
  if (isa<ReshapeOp, TransposeOp, SliceOp, sdy::ShardingConstraintOp,
          sdy::ReshardOp>(op))
    return 0;
  bool touchesPart =
      isa<GatherOp, DynamicSliceOp, DynamicUpdateSliceOp, ScatterOp>(op);
  int64_t bytes = 0, elements = 0;
  for (auto [shape, tensor] : llvm::zip(shapes, tensorsOf(op))) {
    if (touchesPart && shape == shapes.front())
      continue;
    bytes += byteSizeOf(elementTypeOf(tensor.getType()), productOf(shape));
    elements = std::max(elements, productOf(shape));
  }
  double memory =
      static_cast<double>(bytes) / target.sustainedHbmBytesPerCycle();
  if (isContraction(op))
    return std::max(memory, matrixCyclesOf(target, op, rule, shapes));
  if (touchesPart)
    return memory;
  // The factor of 2 accounts for the slots of the loads and stores.
  return 2 * static_cast<double>(elements) /
         static_cast<double>(target.cores * target.vector.sublanes *
                             target.vector.lanes * target.vector.alus);
}

} // namespace tpuc::shard

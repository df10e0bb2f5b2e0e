#include "compiler/analysis/MatrixRoles.h"

#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {
namespace {

bool isInnermost(const Access &access, int64_t loop) {
  return loop >= 0 && !access.axes.empty() &&
         access.plainAxisOf(loop) == &access.axes.back();
}

/// The stride of the channels in a row-major result that the vector unit will
/// read through windows, after some elementwise steps; 0 if it will not, or if
/// the channels are too few to fill its lanes.
int64_t findChannelStride(const Target &target, Value result, int steps = 3) {
  int64_t stride = 0;
  forEachUse(result, [&](OpOperand &use) {
    auto reader = dyn_cast<linalg::GenericOp>(use.getOwner());
    std::optional<Access> access = reader && !reader->hasAttr(attr::matrix)
                                       ? Access::of(use)
                                       : std::nullopt;
    if (!access || stride > 0)
      return;
    if (access->isPlain()) {
      if (steps > 0 && isElementwise(reader) &&
          productOf(shapeOf(reader.getResult(0))) == productOf(shapeOf(result)))
        stride = findChannelStride(target, reader.getResult(0), steps - 1);
      return;
    }
    for (const Axis &axis : access->axes)
      if (axis.plain)
        stride = 2 * axis.size >= target.vector.lanes ? axis.stride : 0;
  });
  return stride;
}

class RoleChooser {
public:
  RoleChooser(const Target &target, linalg::GenericOp generic)
      : target(target), mxu(target), extents(generic.getStaticLoopRanges()),
        resultMap(generic.getIndexingMapsArray().back()),
        resultBytes(4 * productOf(shapeOf(generic.getResult(0)))),
        channelStride(findChannelStride(target, generic.getResult(0))) {}

  void consider(OpOperand *weightsOperand, OpOperand *rowsOperand) {
    std::optional<Access> weights = Access::of(*weightsOperand);
    std::optional<Access> rows = Access::of(*rowsOperand);
    if (!weights || !rows)
      return;
    Shape depths, columns;
    for (int64_t loop = 0; loop < std::ssize(extents); ++loop) {
      if (!weights->plainAxisOf(loop))
        continue;
      if (!resultMap.isFunctionOfDim(loop) && rows->plainAxisOf(loop))
        depths.push_back(loop);
      if (resultMap.isFunctionOfDim(loop) && !rows->uses(loop))
        columns.push_back(loop);
    }
    for (Shape *loops : {&depths, &columns})
      if (loops->empty())
        loops->push_back(-1);

    for (int64_t depth : llvm::reverse(depths)) {
      for (int64_t column : llvm::reverse(columns)) {
        MatrixRoles roles = {weightsOperand, rowsOperand, depth, column};
        roles.rowsNeedCopy = depth >= 0 && !isInnermost(*rows, depth);
        roles.weightsNeedCopy = depth >= 0 && column >= 0 &&
                                !isInnermost(*weights, depth) &&
                                !isInnermost(*weights, column);
        roles.weightsAreTransposed = isInnermost(*weights, depth);
        keepIfBest(roles, *weights, *rows);
        if (!roles.weightsAreTransposed && extentOf(depth) > mxu.tileDepth()) {
          roles.weightsNeedCopy = roles.weightsAreTransposed = true;
          keepIfBest(roles, *weights, *rows);
        }
        roles.weightsAreTransposed = false;
        roles.foldedTap = findFoldableTap(depth, *weights, *rows);
        roles.rowsNeedCopy = roles.weightsNeedCopy = true;
        if (roles.foldedTap >= 0)
          keepIfBest(roles, *weights, *rows);
      }
    }
  }

  MatrixRoles best;

private:
  int64_t extentOf(int64_t loop) const { return loop < 0 ? 1 : extents[loop]; }

  /// The last tap whose neighbouring values read neighbouring positions.
  int64_t findFoldableTap(int64_t depth, const Access &weights,
                          const Access &rows) const {
    int64_t tap = -1;
    if (extentOf(depth) * 2 > mxu.tileDepth() || !weights.isPlain())
      return tap;
    for (const Axis &axis : rows.axes)
      for (Axis::Term term : axis.terms)
        if (!axis.plain && term.coefficient == 1 &&
            !resultMap.isFunctionOfDim(term.loop) && weights.uses(term.loop))
          tap = std::max(tap, term.loop);
    return tap;
  }

  double copyCycles(int64_t bytes) const {
    return 2 * (static_cast<double>(bytes) / target.hbmBytesPerCycle() +
                target.cyclesOfNs(target.hbm.latencyNs));
  }
  double copyCycles(OpOperand *operand) const {
    return copyCycles(byteSizeOf(operand->get()));
  }

  void keepIfBest(const MatrixRoles &roles, const Access &weights,
                  const Access &rows) {
    tpusim::MatrixProduct product = {.depth = extentOf(roles.depthLoop) *
                                              extentOf(roles.foldedTap),
                                     .columns = extentOf(roles.columnLoop),
                                     .transposed = roles.weightsAreTransposed};
    for (int64_t loop = 0; loop < std::ssize(extents); ++loop) {
      if (loop == roles.depthLoop || loop == roles.columnLoop ||
          loop == roles.foldedTap)
        continue;
      (!resultMap.isFunctionOfDim(loop) ? product.addends
       : weights.uses(loop)             ? product.batches
                                        : product.rows) *= extents[loop];
    }
    auto cycles = static_cast<double>(mxu.cyclesOnCore(product));
    cycles += roles.rowsNeedCopy ? copyCycles(roles.rows) : 0;
    cycles += roles.weightsNeedCopy ? copyCycles(roles.weights) : 0;
    // Whoever reads a transposed result may have to turn it back, and windows
    // are much slower along the lanes.
    if (channelStride > 0 && roles.columnLoop != resultLoopAt(channelStride))
      cycles += 2 * copyCycles(resultBytes);
    else if (channelStride == 0 && rows.isPlain() &&
             roles.columnLoop != resultLoopAt(1))
      cycles += copyCycles(resultBytes) / 2;
    if (!best.weights || cycles < bestCycles) {
      best = roles;
      bestCycles = cycles;
    }
  }

  /// The loop that has this stride in a row-major result, or -1.
  int64_t resultLoopAt(int64_t stride) const {
    for (unsigned dim = resultMap.getNumResults(); dim-- > 0;) {
      int64_t loop = resultMap.getDimPosition(dim);
      if (extents[loop] > 1 && stride == 1)
        return loop;
      stride /= extents[loop];
    }
    return -1;
  }

  const Target &target;
  tpusim::MatrixUnitSpec mxu;
  Shape extents;
  AffineMap resultMap;
  int64_t resultBytes, channelStride;
  double bestCycles = 0;
};

} // namespace

MatrixRoles MatrixRoles::choose(const Target &target, linalg::GenericOp generic,
                                const Contraction &contraction) {
  auto [a, b] = contraction.factors;
  RoleChooser chooser(target, generic);
  chooser.consider(b.operand, a.operand);
  chooser.consider(a.operand, b.operand);
  return chooser.best;
}

} // namespace tpuc

#include "compiler/analysis/MatrixRoles.h"

#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {
namespace {

bool isInnermost(const Access &access, int64_t iterDim) {
  return iterDim >= 0 && !access.axes.empty() &&
         access.plainAxisOf(iterDim) == &access.axes.back();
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
    for (int64_t iterDim = 0; iterDim < std::ssize(extents); ++iterDim) {
      if (!weights->plainAxisOf(iterDim))
        continue;
      if (!resultMap.isFunctionOfDim(iterDim) && rows->plainAxisOf(iterDim))
        depths.push_back(iterDim);
      if (resultMap.isFunctionOfDim(iterDim) && !rows->uses(iterDim))
        columns.push_back(iterDim);
    }
    for (Shape *iterDims : {&depths, &columns})
      if (iterDims->empty())
        iterDims->push_back(-1);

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
  int64_t extentOf(int64_t iterDim) const {
    return iterDim < 0 ? 1 : extents[iterDim];
  }

  /// The last tap whose neighbouring values read neighbouring positions.
  int64_t findFoldableTap(int64_t depth, const Access &weights,
                          const Access &rows) const {
    int64_t tap = -1;
    if (extentOf(depth) * 2 > mxu.tileDepth() || !weights.isPlain())
      return tap;
    for (const Axis &axis : rows.axes)
      for (Axis::Term term : axis.terms)
        if (!axis.plain && term.coefficient == 1 &&
            !resultMap.isFunctionOfDim(term.iterDim) &&
            weights.uses(term.iterDim))
          tap = std::max(tap, term.iterDim);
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
    tpusim::MatrixProduct product = {.depth = extentOf(roles.depthDim) *
                                              extentOf(roles.foldedTap),
                                     .columns = extentOf(roles.columnDim),
                                     .transposed = roles.weightsAreTransposed};
    for (int64_t iterDim = 0; iterDim < std::ssize(extents); ++iterDim) {
      if (iterDim == roles.depthDim || iterDim == roles.columnDim ||
          iterDim == roles.foldedTap)
        continue;
      (!resultMap.isFunctionOfDim(iterDim) ? product.addends
       : weights.uses(iterDim)             ? product.batches
                                           : product.rows) *= extents[iterDim];
    }
    auto cycles = static_cast<double>(mxu.cyclesOnCore(product));
    cycles += roles.rowsNeedCopy ? copyCycles(roles.rows) : 0;
    cycles += roles.weightsNeedCopy ? copyCycles(roles.weights) : 0;
    // Whoever reads a transposed result may have to turn it back, and windows
    // are much slower along the lanes.
    if (channelStride > 0 && roles.columnDim != resultDimAt(channelStride))
      cycles += 2 * copyCycles(resultBytes);
    else if (channelStride == 0 && rows.isPlain() &&
             roles.columnDim != resultDimAt(1))
      cycles += copyCycles(resultBytes) / 2;
    if (!best.weights || cycles < bestCycles) {
      best = roles;
      bestCycles = cycles;
    }
  }

  /// The iteration dimension that has this stride in a row-major result, or -1.
  int64_t resultDimAt(int64_t stride) const {
    for (unsigned dim = resultMap.getNumResults(); dim-- > 0;) {
      int64_t iterDim = resultMap.getDimPosition(dim);
      if (extents[iterDim] > 1 && stride == 1)
        return iterDim;
      stride /= extents[iterDim];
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

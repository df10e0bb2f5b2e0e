#include "compiler/graph/MatrixRoles.h"

namespace tpuc {
namespace {

bool isInnermost(const Access &access, int64_t loop) {
  return loop >= 0 && !access.axes.empty() &&
         access.plainAxisOf(loop) == &access.axes.back();
}

class RoleChooser {
public:
  RoleChooser(const Target &target, linalg::GenericOp generic)
      : target(target), extents(generic.getStaticLoopRanges()),
        resultMap(generic.getIndexingMapsArray().back()),
        resultBytes(4 * productOf(shapeOf(generic.getResult(0)))) {}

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
        if (!roles.weightsAreTransposed && extentOf(depth) > target.mxu.size) {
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
    if (extentOf(depth) * 2 > target.mxu.size || !weights.isPlain())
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
    const Target::Mxu &mxu = target.mxu;
    int64_t depth = extentOf(roles.depthLoop) * extentOf(roles.foldedTap);
    int64_t columns = extentOf(roles.columnLoop);
    int64_t steps = ceilDiv(depth, mxu.size),
            tiles = ceilDiv(columns, mxu.size);
    int64_t rowCount = 1;
    for (int64_t loop = 0; loop < std::ssize(extents); ++loop) {
      if (loop == roles.depthLoop || loop == roles.columnLoop ||
          loop == roles.foldedTap)
        continue;
      (!resultMap.isFunctionOfDim(loop) ? steps
       : weights.uses(loop)             ? tiles
                                        : rowCount) *= extents[loop];
    }
    // MXUs can share out a result tile's rows, but not the steps of its sum.
    int64_t loading = ceilDiv(
        std::min(roles.weightsAreTransposed ? columns : depth, mxu.size),
        mxu.weightRowsPerCycle);
    auto cycles = static_cast<double>(
        steps *
        std::max(ceilDiv(tiles * rowCount, mxu.count * mxu.rowsPerCycle),
                 ceilDiv(tiles, mxu.count) * loading));
    cycles += roles.rowsNeedCopy ? copyCycles(roles.rows) : 0;
    cycles += roles.weightsNeedCopy ? copyCycles(roles.weights) : 0;
    // Whoever reads a transposed result may have to turn it back.
    if (rows.isPlain() && roles.columnLoop != lastResultLoop())
      cycles += copyCycles(resultBytes) / 2;
    if (!best.weights || cycles < bestCycles) {
      best = roles;
      bestCycles = cycles;
    }
  }

  int64_t lastResultLoop() const {
    for (unsigned dim = resultMap.getNumResults(); dim-- > 0;)
      if (extents[resultMap.getDimPosition(dim)] > 1)
        return resultMap.getDimPosition(dim);
    return -1;
  }

  const Target &target;
  Shape extents;
  AffineMap resultMap;
  int64_t resultBytes;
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

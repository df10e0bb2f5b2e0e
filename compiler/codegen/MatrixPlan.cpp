#include "compiler/codegen/MatrixPlan.h"

#include "compiler/analysis/Dimensions.h"

#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {

using tpusim::Cycle;
using tpusim::Part;

SmallVector<PrecisionPass> precisionPasses(int64_t passes, ElementType weights,
                                           ElementType rows) {
  auto termsOf = [](ElementType type) {
    return type == ElementType::F32 ? 3 : type == ElementType::F16 ? 2 : 1;
  };
  constexpr Part terms[] = {Part::High, Part::Middle, Part::Low};
  // A product of the i-th and j-th terms is about 2^-8(i+j) of the whole.
  int order = passes >= 6 ? 2 : passes >= 3 ? 1 : 0;
  SmallVector<PrecisionPass> list = {{Part::Rounded, {Part::Rounded}}};
  for (int i = 0; i < termsOf(weights); ++i) {
    PrecisionPass pass = {terms[i]};
    for (int j = i == 0 ? 1 : 0; j < termsOf(rows) && i + j <= order; ++j)
      pass.rows.push_back(terms[j]);
    if (!pass.rows.empty())
      list.push_back(pass);
  }
  return list;
}

namespace {

class MatrixPlanner {
public:
  MatrixPlanner(const Target &target, ArrayRef<int64_t> extents,
                ArrayRef<StridedOperand> operands, int64_t passes)
      : target(target), extents(extents), operands(operands), passes(passes) {}

  void consider(unsigned weightsIndex) {
    const StridedOperand &weights = operands[weightsIndex];
    const StridedOperand &rows = operands[1 - weightsIndex];
    const Shape &result = operands[2].strides;
    Shape depths = {-1}, columns = {-1};
    for (int64_t loop = 0; loop < std::ssize(extents); ++loop) {
      if (extents[loop] == 1)
        continue;
      if (result[loop] == 0 && rows.strides[loop] == byteSizeOf(rows.type))
        depths.push_back(loop);
      if (result[loop] == tpusim::Matmul::resultBytes &&
          rows.strides[loop] == 0)
        columns.push_back(loop);
    }
    auto isContiguous = [&](int64_t loop) {
      return loop < 0 || weights.strides[loop] == byteSizeOf(weights.type);
    };
    for (int64_t depth : depths)
      for (int64_t column : columns)
        for (bool transposed : {false, true})
          if (isContiguous(transposed ? depth : column))
            evaluate({{}, weightsIndex, depth, column, transposed});
  }

  MatrixPlan best;

private:
  int64_t extentOf(int64_t loop) const { return loop < 0 ? 1 : extents[loop]; }

  void assignOtherLoops(MatrixPlan &plan) const {
    for (int64_t loop = 0; loop < std::ssize(extents); ++loop) {
      if (extents[loop] == 1 || loop == plan.depthLoop ||
          loop == plan.columnLoop)
        continue;
      if (operands[2].strides[loop] == 0)
        plan.reductionLoops.push_back(loop);
      else if (operands[plan.weights].strides[loop] == 0)
        plan.rowLoops.push_back(loop);
      else
        plan.batchLoops.push_back(loop);
    }
    llvm::sort(plan.rowLoops, [&](int64_t a, int64_t b) {
      return std::pair(extents[b], a) < std::pair(extents[a], b);
    });
    while (plan.rowLoops.size() > 3)
      plan.batchLoops.push_back(plan.rowLoops.pop_back_val());
  }

  void evaluate(MatrixPlan plan) {
    assignOtherLoops(plan);
    tpusim::MatrixUnitSpec mxu(target);
    tpusim::Matmul matmul;
    matmul.type = operands[1 - plan.weights].type;
    matmul.weights =
        mxu.firstTileOf(operands[plan.weights].type, extentOf(plan.depthLoop),
                        extentOf(plan.columnLoop), plan.transposed);
    Cycle loadCycles = mxu.costOf(matmul.weights).issueCycles;
    SmallVector<PrecisionPass> rounds =
        precisionPasses(passes, matmul.weights.type, matmul.type);
    int64_t addends =
        productOf(pick(extents, plan.reductionLoops)) *
        ceilDiv(extentOf(plan.depthLoop), mxu.tileDepth(matmul.type));
    int64_t tiles = productOf(pick(extents, plan.batchLoops)) *
                    ceilDiv(extentOf(plan.columnLoop), mxu.tileWidth());
    int64_t longest = plan.rowLoops.empty() ? 1 : extents[plan.rowLoops[0]];

    for (int64_t parts = 1; parts <= std::min(target.mxu.count, longest);
         ++parts) {
      matmul.rows = {productOf(pick(extents, plan.rowLoops)) / longest,
                     ceilDiv(longest, parts)};
      Cycle streamCycles = mxu.costOf(matmul).issueCycles;
      Cycle tileCycles = 0;
      for (const PrecisionPass &round : rounds)
        tileCycles += std::max(loadCycles, streamCycles) +
                      streamCycles * (std::ssize(round.rows) - 1);
      plan.rowParts = parts;
      plan.scalarCycles =
          addends * tiles * parts * MatrixPlan::issueCyclesPerTile;
      plan.cycles = std::max(
          addends * ceilDiv(tiles * parts, target.mxu.count) * tileCycles,
          plan.scalarCycles);
      if (best.cycles == 0 || plan.cycles < best.cycles)
        best = plan;
    }
  }

  const Target &target;
  ArrayRef<int64_t> extents;
  ArrayRef<StridedOperand> operands;
  int64_t passes;
};

} // namespace

MatrixPlan MatrixPlan::choose(const Target &target, ArrayRef<int64_t> extents,
                              ArrayRef<StridedOperand> operands, int64_t passes,
                              ArrayRef<int64_t> varyingLoops) {
  LoopMerges merges(extents, operands, varyingLoops);
  Shape merged = merges.apply(extents);
  MatrixPlanner planner(target, merged, operands, passes);
  planner.consider(1);
  planner.consider(0);
  planner.best.merges = merges;
  return planner.best;
}

} // namespace tpuc

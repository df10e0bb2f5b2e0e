#pragma once

#include "compiler/codegen/LoopMerges.h"

namespace tpuc {

/// One round through the array, for one precision pass or more.
struct PrecisionPass {
  tpusim::Part weights;
  SmallVector<tpusim::Part, 3> rows;
};

/// The first is the plain product. Terms that a type cannot have are left out.
SmallVector<PrecisionPass> precisionPasses(int64_t passes, ElementType weights,
                                           ElementType rows);

/// How a contraction on blocks is cut into MXU instructions. The block cost
/// model and the lowering share it, so that they cannot disagree.
struct MatrixPlan {
  /// What the scalar unit spends, about, on addressing one tile.
  static constexpr tpusim::Cycle issueCyclesPerTile = 14;

  /// The other members name loops as they are after these merges.
  LoopMerges merges;
  /// Which of the two factors stays in the array.
  unsigned weights = 1;
  /// The loops along the array's height and width, or -1.
  int64_t depthLoop = -1;
  int64_t columnLoop = -1;
  bool transposed = false;
  /// Up to three loops that one instruction streams, the largest first.
  Shape rowLoops;
  /// The rest, which the scalar unit runs.
  Shape reductionLoops, batchLoops;
  /// The largest row loop is cut into this many parts, for different MXUs.
  int64_t rowParts = 1;
  tpusim::Cycle cycles = 0;
  tpusim::Cycle scalarCycles = 0;

  /// `operands` are the two factors and the result. `varyingLoops` are shorter
  /// in a block at the edge of a tensor.
  static MatrixPlan choose(const Target &target, ArrayRef<int64_t> extents,
                           ArrayRef<StridedOperand> operands, int64_t passes,
                           ArrayRef<int64_t> varyingLoops = {});
};

} // namespace tpuc

#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// An operand of a loop nest in VMEM, with a byte stride for each loop.
struct StridedOperand {
  ElementType type;
  Shape strides;
};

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

  /// `operands` are the two factors and the result.
  static MatrixPlan choose(const Target &target, ArrayRef<int64_t> extents,
                           ArrayRef<StridedOperand> operands, int64_t passes);
};

} // namespace tpuc

#pragma once

#include "compiler/codegen/LoopMerges.h"
#include "sim/cost/Costs.h"

namespace tpuc {

/// What a loop nest asks of the vector unit, apart from its extents.
struct VectorWork {
  SmallVector<StridedOperand> loads, stores;
  /// For each store, its combiner if it is a `v.reduce`.
  SmallVector<std::optional<AluOp>> combiners;
  /// Loops that must run one step after another, and so cannot lie on lanes.
  Shape orderedLoops;
  /// Loops whose index the body uses.
  Shape indexedLoops;
  /// Loops that are shorter in a block at the edge of a tensor.
  Shape varyingLoops;
  /// Issue slots of the body's arithmetic, per register.
  int64_t aluSlots = 0;
  int64_t eupSlots = 0;
};

/// Which loops lie on sublanes and lanes. The block cost model and the lowering
/// share it.
struct VectorPlan {
  LoopMerges merges;
  /// The loop for each dimension of the `v.loop`; -1 is a dimension of one.
  Shape loops;
  /// Unless this is 0, one loop lies on both the sublanes and the lanes, in
  /// rows of this length.
  int64_t rowLength = 0;
  tpusim::Cost cost;

  /// Fails if there are more loops than one instruction can walk.
  static std::optional<VectorPlan> choose(const Target &target,
                                          ArrayRef<int64_t> extents,
                                          const VectorWork &work);

  /// These take a list by loop, after the merges, and give one by dimension.
  tpusim::Dims shapeOf(ArrayRef<int64_t> extents) const;
  tpusim::Dims stridesOf(const StridedOperand &operand) const;
};

} // namespace tpuc

#pragma once

#include "compiler/codegen/MatrixPlan.h"
#include "sim/cost/Costs.h"

namespace tpuc {

/// What a loop nest asks of the vector unit, apart from its extents.
struct VectorWork {
  SmallVector<StridedOperand> loads, stores;
  /// For each store, its combiner if it is a `v.reduce`.
  SmallVector<std::optional<AluOp>> combiners;
  /// Loops that must run one step after another, and so cannot lie on lanes.
  Shape orderedLoops;
  /// Issue slots of the body's arithmetic, per register.
  int64_t aluSlots = 0;
  int64_t eupSlots = 0;
};

/// Which loops lie on sublanes and lanes. The block cost model and the lowering
/// share it.
struct VectorPlan {
  /// The loop for each dimension of the `v.loop`; -1 is a dimension of one.
  Shape loops;
  tpusim::Cost cost;

  /// Fails if there are more loops than one instruction can walk.
  static std::optional<VectorPlan> choose(const Target &target,
                                          ArrayRef<int64_t> extents,
                                          const VectorWork &work);

  /// A list by loop, rearranged by dimension.
  template <typename T>
  SmallVector<T> arrange(ArrayRef<T> byLoop, T forUnit) const {
    return llvm::map_to_vector(
        loops, [&](int64_t loop) { return loop < 0 ? forUnit : byLoop[loop]; });
  }
};

} // namespace tpuc

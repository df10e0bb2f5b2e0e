#pragma once

#include "compiler/analysis/Reductions.h"
#include "compiler/graph/OperandForms.h"

namespace tpuc {

/// The forms in which a generic should read its inputs, and the order in which
/// it should store its results, for the least estimated time, copies included.
struct LayoutChoice {
  /// The inputs that are not to be read as they lie.
  SmallVector<std::pair<OpOperand *, OperandForm>, 2> forms;
  /// The iteration dimensions that come last in the results.
  Shape innermost;

  static LayoutChoice forMxu(linalg::GenericOp generic,
                             const Contraction &contraction);
  /// For the vector unit. Without a copy, the results end in `innermost`.
  static LayoutChoice forLanes(linalg::GenericOp generic,
                               ArrayRef<int64_t> innermost);
};

} // namespace tpuc

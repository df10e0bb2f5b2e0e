#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Tells the reports what kind of work each fusion group does. Attention and
/// normalizations span several generics, so they are recognized in the whole
/// graph, before it is cut into groups.
class WorkKinds {
public:
  explicit WorkKinds(func::FuncOp entry);

  /// `unfused` names a `tpusim::FusionObstacle`, or is empty.
  kernel::WorkAttr describe(ArrayRef<linalg::GenericOp> members,
                            StringRef unfused) const;

private:
  tpusim::WorkKind kindOf(ArrayRef<linalg::GenericOp> members) const;
  void findNormalizationAt(linalg::GenericOp root);

  DenseSet<Operation *> inAttention, inNormalization;
};

} // namespace tpuc

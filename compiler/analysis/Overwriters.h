#pragma once

#include "compiler/analysis/Updates.h"

namespace tpuc {

/// `findOverwriter` for a pass that asks often, and that adds no overwriting op
/// to a graph. It does not go through all the uses of an argument each time,
/// nor through those of any tensor if nothing in the graph overwrites.
class Overwriters {
public:
  explicit Overwriters(func::FuncOp graph);

  Operation *of(linalg::GenericOp reader) const;

private:
  bool hasAny = false;
  DenseSet<Value> overwrittenArguments;
};

} // namespace tpuc

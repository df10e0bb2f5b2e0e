#pragma once

#include "compiler/memory/Accesses.h"
#include "compiler/memory/Placement.h"

namespace tpuc {

/// Fills in `Placement::AtOp::uses` for each call, once all tensors have their
/// places. From these the reports know which bytes the work needs.
void recordTensorUses(ArrayRef<OpAccesses> ops,
                      const DenseMap<Value, StringAttr> &buffers,
                      Placement &placement);

} // namespace tpuc

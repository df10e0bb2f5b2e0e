#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// An export wraps `chlo.ragged_dot` in a composite, whose decomposition has a
/// dense product for each group. This turns such composites back into the op.
/// One whose attributes are not understood stays, and is inlined like any
/// other.
void raiseComposites(ModuleOp module);

} // namespace tpuc

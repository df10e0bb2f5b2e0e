#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Whether it is an `annotate_device_placement`.
bool isPlacement(Operation *op);

/// Turns the placements of tensors in the host's memory, and those that bring
/// them back, into exchanges with the host. Between the two there may be only
/// optimization barriers. Any other placement outside HBM is an error.
LogicalResult expandHostOffloads(ModuleOp module);

} // namespace tpuc

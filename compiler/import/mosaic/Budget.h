#pragma once

#include "compiler/analysis/BlockPlaces.h"

namespace tpuc::mosaic {

/// Reports, buffer by buffer, blocks that overflow the kernel's share of VMEM,
/// or SMEM. `names` has one for each block.
LogicalResult checkBudget(const Target &target, kernel::FuncOp function,
                          StringRef kernel, ArrayRef<std::string> names);

} // namespace tpuc::mosaic

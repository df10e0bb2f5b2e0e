#pragma once

#include "compiler/analysis/VmemMap.h"
#include "compiler/memory/Accesses.h"
#include "compiler/memory/Placement.h"

namespace tpuc {

/// Adds copies, and the transfers that fill them, to a placement that has its
/// temporaries in VMEM already. `vmem` gets their reservations.
void planPrefetches(const Target &target, const LoopCounters &counters,
                    ArrayRef<OpAccesses> ops, VmemMap &vmem,
                    Placement &placement);

} // namespace tpuc

#pragma once

#include "compiler/ir/Machine.h"
#include "sim/cost/Costs.h"

namespace tpuc {

/// Replaces an arith or math op on scalars by tpu.alu ops that give the same
/// bits. Fails, and changes nothing, if the machine lacks the op or its type.
LogicalResult selectArithmetic(Operation *op);

/// About what `selectArithmetic` would make of an op.
tpusim::UnlistedSlots estimateSlots(const Target &target, Operation *op);

} // namespace tpuc

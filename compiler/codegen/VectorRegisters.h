#pragma once

#include "compiler/ir/Machine.h"
#include "compiler/ir/Tpu.h"

namespace tpuc {

/// Gives each value defined in the loop its vector register, an even pair if it
/// has 64 bits. Fails if `count` registers are too few.
std::optional<DenseMap<Value, int64_t>>
assignVectorRegisters(tpu::VectorLoopOp loop, int64_t count);

} // namespace tpuc

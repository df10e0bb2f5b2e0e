#pragma once

#include "compiler/Machine.h"
#include "compiler/dialects/Kernel.h"
#include "compiler/dialects/Tpu.h"

namespace tpuc {

#define GEN_PASS_DECL
#include "compiler/Passes.h.inc"

/// The function that `inline-calls` leaves, or null, with an error.
func::FuncOp entryOf(ModuleOp module);

/// Erases the ops of a block that have no use and no effect.
void eraseDeadOps(Block &block);

} // namespace tpuc

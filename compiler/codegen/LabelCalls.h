#pragma once

#include "compiler/codegen/FunctionEmitter.h"

namespace tpuc {

/// Gives each call a label, which names and describes its row in the counters.
/// The buffers must have been declared.
void labelCalls(ModuleOp module, Emission &emission);

} // namespace tpuc

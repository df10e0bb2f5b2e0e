#pragma once

#include "compiler/ir/Machine.h"
#include "sim/program/Executable.h"

namespace tpuc {

/// Turns a module of the tpu dialect into a program. The weights that were
/// arguments are constants without values.
FailureOr<tpusim::Executable> emitExecutable(ModuleOp module);

} // namespace tpuc

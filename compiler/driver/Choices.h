#pragma once

#include "compiler/driver/Compiler.h"
#include "compiler/ir/Machine.h"

namespace tpuc {

/// Describes each group of the entry, once `choose-blocks` has run.
std::vector<KernelChoice> describeChoices(func::FuncOp entry);

std::map<std::string, std::string> describeParallelism(func::FuncOp entry);

} // namespace tpuc

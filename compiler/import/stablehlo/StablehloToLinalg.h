#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The custom call that holds a kernel. It stays until `import-kernels`.
constexpr StringLiteral kernelCallName = "tpu_custom_call";
bool isKernelCall(Operation *op);

/// Lowers the StableHLO among the ops of a block that has no tensor arguments.
LogicalResult lowerStablehloIn(Block &block);

} // namespace tpuc

#pragma once

/// An attribute of a StableHLO program is obeyed by some pass, or known to be a
/// hint that changes no value, or else refused here.

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The targets of `stablehlo.custom_call`.
SmallVector<StringRef> supportedCustomCalls();

/// For an op of StableHLO or CHLO. Other ops pass: MLIR lets any compiler drop
/// the attributes that they do not define.
LogicalResult checkAttributes(Operation *op);

/// For a module that holds StableHLO or CHLO, its functions and their calls,
/// and the functions' arguments and results.
LogicalResult checkSignatures(ModuleOp module);

} // namespace tpuc

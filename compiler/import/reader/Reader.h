#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Reads MLIR text or bytecode, or HLO text, and verifies it. On failure it
/// throws `tpusim::Error`, or returns null after a diagnostic.
OwningOpRef<ModuleOp> readModule(MLIRContext &context, StringRef source,
                                 StringRef origin);

} // namespace tpuc

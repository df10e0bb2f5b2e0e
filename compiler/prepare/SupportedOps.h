#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Whether a program may hold this op, if its types allow.
bool isSupported(OperationName name);

/// The text of docs/reference/operations.md. The context must have its dialects
/// loaded.
std::string describeSupportedOps(MLIRContext &context);

} // namespace tpuc

#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Whether a program may hold this op, if its types allow.
bool isSupported(OperationName name);

/// The text of docs/operations.md. The context has its dialects loaded.
std::string describeSupportedOps(MLIRContext &context);

} // namespace tpuc

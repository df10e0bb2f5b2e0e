#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Rewrites the two things in StableHLO text that our MLIR's parser would not
/// read as their writer meant them. The number of lines stays, and bytecode is
/// left as it is.
///
/// - Newer versions of MLIR write a bool constant in hexadecimal with a
///   byte for each element. Ours expects a bit.
/// - In generic syntax, the parser silently drops a property that the op does
///   not declare. As an ordinary attribute, it is kept, and then obeyed or
///   refused.
std::string respell(StringRef text);

} // namespace tpuc

#pragma once

/// What a custom kernel's body does with one of its blocks.

#include "compiler/Machine.h"

namespace tpuc::custom {

/// Whether what the body leaves in an output's block may depend on what the
/// buffer held before, because the body reads it or writes only some of it.
bool keepsOldContents(Value block);

} // namespace tpuc::custom

#pragma once

/// What a custom kernel's body does with one of its blocks.

#include "compiler/ir/Machine.h"

namespace tpuc::mosaic {

/// Whether what the body leaves in an output's block may depend on what the
/// buffer held before, because the body reads it or writes only some of it.
bool keepsOldContents(Value block);

} // namespace tpuc::mosaic

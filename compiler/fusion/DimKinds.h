#pragma once

#include "compiler/fusion/Group.h"

namespace tpuc {

/// Decides how each dimension may be cut, and so which members are the
/// epilogue, and whether there is a running maximum.
void classifyDims(Group &group);

} // namespace tpuc

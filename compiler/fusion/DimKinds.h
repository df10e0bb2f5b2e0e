#pragma once

#include "compiler/fusion/Group.h"

namespace tpuc {

/// Decides how each dimension may be cut, and so which members are the
/// epilogue, and whether there is a running maximum. With one, the epilogue
/// moves to the end of the members.
void classifyDims(Group &group);

} // namespace tpuc

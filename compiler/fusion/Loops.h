#pragma once

#include "compiler/fusion/Group.h"

namespace tpuc {

/// Lets vector members share a loop with the elementwise member that they read,
/// so that its results need not be stored and loaded again. Elementwise members
/// with a common input share a loop too, and load that input once.
void formLoops(Group &group);

} // namespace tpuc

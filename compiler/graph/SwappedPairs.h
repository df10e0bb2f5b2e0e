#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Some models keep the earlier of two 4-bit weights in the high half of their
/// byte. The vector unit is slow to exchange neighbours, but a sum may run in
/// any order. So if a factor of this contraction is computed from such an
/// argument, this reads the argument as it lies, and exchanges the neighbours
/// of the other factor instead. Any other generic stays as it is.
void swapPairsOfOtherFactor(linalg::GenericOp generic);

} // namespace tpuc

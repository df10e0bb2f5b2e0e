#pragma once

#include "compiler/fusion/Group.h"

namespace tpuc {

/// Lets inputs that read one tensor a few elements apart share a block, so that
/// the tensor is loaded once. For `y[i] = x[i + 2] - x[i]` in blocks of 128:
///
///   the block of x    [0, 1, 2, ... 127, 128, 129]     128 and a halo of 2
///   x[i]               0 ---------- 127                a shift of 0
///   x[i + 2]                 2 ---------------- 129    a shift of 2
///
/// The even and the odd elements of a tensor share a block in the same way.
void shareShiftedInputs(Group &group);

} // namespace tpuc

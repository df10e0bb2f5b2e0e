#pragma once

/// Each replaces ops of the entry by a call of a new kernel named `name`.

#include "compiler/fusion/Blocking.h"

namespace tpuc {

/// The members' results are left without uses. If they had none, there is no
/// call.
kernel::CallOp tileGroup(const Target &target, const Group &group,
                         const Blocking &blocking, StringRef name);

/// `op` is a kernel.gather or kernel.scatter.
kernel::CallOp tileIndexedCopy(const Target &target, Operation *op,
                               StringRef name);

/// The safety net: one step, in which the scalar unit works directly in HBM.
kernel::CallOp wrapIrregular(const Target &target, linalg::GenericOp generic,
                             StringRef name);

} // namespace tpuc

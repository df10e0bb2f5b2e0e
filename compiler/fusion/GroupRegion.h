#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Moves the generics, which are in program order, into a kernel.group
/// that stands where the last of them stood. Only views and paddings of a
/// member's result may use it before that place.
void moveIntoGroup(ArrayRef<linalg::GenericOp> members, kernel::WorkAttr work);

} // namespace tpuc

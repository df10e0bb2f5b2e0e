#pragma once

/// Ops that write into a tensor where it lies: updates, scatters, loops and
/// branches, calls, and irregular generics.

#include "compiler/analysis/StridedLayout.h"

namespace tpuc {

/// `dest` with the view `layout` of it replaced by `value`. A value that is
/// itself that view with a part replaced is written straight into `dest`.
Value createUpdate(OpBuilder &builder, Location location, Value value,
                   Value dest, const StridedLayout &layout);

/// The update whose value is `result`, if that is its only use, or null. The
/// kernel that computes the result writes it straight into the destination.
kernel::UpdateOp updateTaking(Value result);

bool isDonated(Value base);

/// Whether `use` is the destination of such an op.
bool overwrites(OpOperand &use);
Value resultOverwriting(OpOperand &use);
/// What the memory of `base` holds in the end, once layouts are assigned.
Value lastVersionOf(Value base);

/// The op at whose place `op` takes effect. That is `op` itself, except that an
/// update is written by the kernel that computes its value.
Operation *performerOf(Operation *op);

/// The first op that overwrites a tensor which `reader` reads, or null. Reads
/// must not be moved past it.
Operation *findOverwriter(linalg::GenericOp reader);

} // namespace tpuc

#pragma once

/// Which tensors share memory.

#include "compiler/ir/Kernel.h"
#include "compiler/ir/Machine.h"

namespace tpuc {

/// Returns the tensor that owns the memory of `tensor`, which is called its
/// storage. A view or a slice shares the storage of its source. The result of
/// an update, a scatter, a call, a loop or a branch shares that of its
/// destination.
Value storageOf(Value tensor);

/// Like `storageOf`, but stops at a kernel.slice. The result has the address
/// that a kernel gets for `tensor`.
Value windowOf(Value tensor);

/// Whether a temporary of this size is likely to find room in VMEM, beside the
/// kernels' blocks and the few others that are alive with it.
bool isSmallBesideVmem(Operation *op, int64_t bytes);

/// Whether `tensor` is a loop's result that every trip replaces whole, and that
/// could stay in VMEM meanwhile. It then should not live in an output's buffer.
bool isResidentState(Value tensor);

/// Whether `op` is a gather, or a scatter without a combiner, of a single run
/// of consecutive elements, as a slice along the outermost dimension is.
bool movesOneRun(Operation *op);
/// For such an op, the scalar at which the run starts. It is null for any other
/// op, and if a kernel computes the offset.
Value findRunOffset(Operation *op);

} // namespace tpuc

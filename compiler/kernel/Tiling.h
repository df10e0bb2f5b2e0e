#pragma once

/// Each function makes a kernel whose symbol is `name`, and moves the uses of
/// `op` to a call of that kernel.

#include "compiler/fusion/RaggedProduct.h"

namespace tpuc {

/// `group` describes the members of `op`. If it has no results, there is no
/// call.
kernel::CallOp tileGroup(kernel::GroupOp op, const Group &group,
                         const Blocking &blocking, StringRef name);

/// A second, small kernel comes first, and cuts the groups into pieces.
void tileRagged(kernel::RaggedProductOp op, const RaggedProduct &product,
                const Blocking &blocking, StringRef name);

/// `op` is a kernel.gather or kernel.scatter.
void tileIndexedCopy(Operation *op, StringRef name);

/// For a scatter that has an `order`.
void tileSortedScatter(kernel::ScatterOp op, StringRef name);

void tileTake(kernel::TakeOp op, StringRef name);
void tileScan(kernel::ScanOp op, StringRef name);
void tileSort(kernel::SortOp op, StringRef name);

/// For a generic that cannot be cut into blocks. Its kernel has one grid step,
/// in which the scalar unit works directly in HBM.
void wrapIrregular(kernel::GroupOp op, StringRef name);

} // namespace tpuc

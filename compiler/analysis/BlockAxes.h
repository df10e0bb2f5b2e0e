#pragma once

/// How the axes of a tensor's block lie in VMEM. A block is dense, in the order
/// of its access's axes. DMA moves runs of neighbours quickly and single
/// elements slowly, so it can put a block's axes into any order but must keep
/// the last one last.

#include "compiler/analysis/Access.h"

namespace tpuc {

/// The shape of a block, given the block sizes of the iteration dimensions.
Shape blockShapeOf(const Access &access, ArrayRef<int64_t> sizes);

/// The byte stride within such a block of each of `iterDims`.
Shape stridesInBlock(const Target &target, const Access &access,
                     int64_t elementBytes, ArrayRef<int64_t> sizes,
                     ArrayRef<int64_t> iterDims);

/// If the last axes skip a few elements or run backward, as in `x[::2]`,
/// `x[:, :3]` or `x[::-1]`, turns them into one window on the elements as they
/// lie. DMA then loads whole runs, and the vector unit picks from them.
void loadWithGaps(const Target &target, Access &access, Type element);

/// Orders the axes of a contraction's blocks so that all summed dimensions are
/// neighbours in both factors, and the columns are neighbours in the weights
/// and the result. Such loops can then merge, and fill the MXU together.
void orderAxesForMxu(Access &first, Access &second, Access &result);

} // namespace tpuc

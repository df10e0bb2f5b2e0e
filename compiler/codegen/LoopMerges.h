#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// An operand of a loop nest in VMEM, with a byte stride for each loop.
struct StridedOperand {
  ElementType type;
  Shape strides;
};

/// The loops of a nest that can run as one, because every operand moves along
/// the outer loop by exactly the length of the inner. Short loops then fill the
/// vector lanes or the MXU together.
///
/// For example, a block of 14 x 14 pixels is one loop of 196. And the windows
/// of a convolution over [row, column, channel] move by one pixel's channels
/// with each tap, so the taps of a row and the channels are one longer sum.
///
/// The inner loop takes the product of the extents, and the outer the extent 1,
/// so that no stride changes.
class LoopMerges {
public:
  LoopMerges() = default;
  /// `varying` loops are shorter in a block at the edge of a tensor, so only
  /// the outermost loop of a merge may be one. `apart` loops are not merged.
  LoopMerges(ArrayRef<int64_t> extents, ArrayRef<StridedOperand> operands,
             ArrayRef<int64_t> varying, ArrayRef<int64_t> apart = {});

  struct Pair {
    int64_t outer, inner;
  };
  /// In the order in which they must be applied.
  SmallVector<Pair, 2> pairs;

  Shape apply(ArrayRef<int64_t> extents) const;
  /// Which loops vary afterwards.
  Shape varyingAfter(ArrayRef<int64_t> varying) const;
};

} // namespace tpuc

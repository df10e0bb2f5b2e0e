#pragma once

#include "compiler/fusion/Group.h"

namespace tpuc {

/// How a group's dimensions are cut into blocks, and in which order the grid
/// visits those.
struct Blocking {
  Shape sizes;
  /// All dimensions, outermost first. Accumulated ones come last, in order.
  Shape order;
  /// A step may work through its blocks in slices along one dimension, each
  /// stage a slice behind the one before, so that the stages overlap.
  int64_t slicedDim = -1;
  int64_t sliceSize = 0;
  /// Whether the pipeline runs one more grid step ahead. Blocks that move on
  /// every step then have three buffers, and the vector unit prepares the MXUs'
  /// next operands while they work.
  bool deep = false;
  /// The dimension of the group's `Liveness`, if masked blocks are skipped. It
  /// is then the last of the grid, whatever `order` says, and even if it is
  /// uncut.
  int64_t liveDim = -1;

  /// The dimensions along which the grid runs, outermost first.
  Shape gridDims(ArrayRef<int64_t> extents) const;
  bool isSliced() const { return slicedDim >= 0; }
  int64_t sliceCount() const {
    return isSliced() ? ceilDiv(sizes[slicedDim], sliceSize) : 1;
  }
  /// Whether the group has a running maximum that outlives a step.
  bool rescales(const Group &group) const;

  /// Fails if the attribute is null, or cuts the group where it must not.
  static std::optional<Blocking> from(kernel::BlockingAttr attribute,
                                      const Group &group);
  kernel::BlockingAttr toAttribute(MLIRContext *context) const;
};

} // namespace tpuc

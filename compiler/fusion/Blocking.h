#pragma once

#include "compiler/fusion/Group.h"

namespace tpuc {

/// How a group's dimensions are cut and walked.
struct Blocking {
  Shape sizes;
  /// All dimensions, outermost first. Accumulated ones come last, in order.
  Shape order;
  /// A step may work through its blocks in slices along one dimension, each
  /// stage a slice behind the one before, so that the stages overlap.
  int64_t slicedDim = -1;
  int64_t sliceSize = 0;
  /// Whether one more step is under way: moving blocks have three buffers,
  /// and the vector unit prepares the MXUs' next operands.
  bool deep = false;

  bool isSliced() const { return slicedDim >= 0; }
  int64_t sliceCount() const {
    return isSliced() ? ceilDiv(sizes[slicedDim], sliceSize) : 1;
  }
  /// Whether the group has a running maximum that outlives a step.
  bool rescales(const Group &group) const;
  bool operator<(const Blocking &other) const {
    return std::tie(sizes, order, slicedDim, sliceSize, deep) <
           std::tie(other.sizes, other.order, other.slicedDim, other.sliceSize,
                    other.deep);
  }

  /// The marks on a group's last member. Reading fails unless they suit it.
  static std::optional<Blocking> readFrom(const Group &group);
  void writeTo(const Group &group) const;
};

} // namespace tpuc

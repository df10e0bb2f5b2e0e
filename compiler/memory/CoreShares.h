#pragma once

/// Which part of a tensor each core of the chip touches. One core cannot read
/// another's VMEM, so this decides what may be kept there.

#include "compiler/ir/Kernel.h"
#include "compiler/ir/Machine.h"

namespace tpuc {

/// What one block of a kernel touches of its tensor, over the whole grid.
struct Footprint {
  /// The elements `first + sum(index * strides)`, with positive strides.
  struct Box {
    int64_t first = 0;
    Shape extents, strides;
  };

  /// For each core that has grid steps, a box around what those steps touch.
  SmallVector<Box, 2> boxes;
  /// Whether the kernel certainly moves all of that, and only block by block.
  bool isCertain = false;
  /// An estimate of what all cores transfer, and of what they wait for before
  /// their first step.
  double movedBytes = 0, firstBytes = 0;

  static Footprint of(const Target &target, kernel::FuncOp function,
                      size_t block, Value tensor);
  /// The same cores, if they could touch any element of `tensor`.
  Footprint widenedTo(Value tensor) const;
};

/// A part of a tensor for each core. The tensor is seen as rows of `rowBytes`,
/// and a core has the same span of every row. If the cores share out the
/// outermost dimension, the whole tensor is one row:
///
///   by rows of a matrix     0 0 0 0 0 0 1 1 1 1 1 1
///   by its columns          0 0 1 1 | 0 0 1 1 | 0 0 1 1
struct Shares {
  struct Span {
    int64_t begin = 0, end = 0;
    int64_t bytes() const { return end - begin; }
  };

  int64_t rows = 1, rowBytes = 0;
  SmallVector<Span, 2> spans;

  /// The smallest shares that hold what each core touches in `footprints`.
  static Shares around(const Target &target, Value tensor,
                       ArrayRef<const Footprint *> footprints);

  /// Whether no byte belongs to two cores.
  bool areDisjoint() const;
  int64_t totalBytes() const;
  /// The room that a core needs for its share. Rows keep their distances, so
  /// only a single row gets smaller.
  int64_t roomBytes() const;
  /// For each core, how many of the tensor's bytes lie before that room.
  Shape skippedBytes() const;
};

} // namespace tpuc

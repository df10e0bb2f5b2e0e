#pragma once

#include "compiler/builders/Scalars.h"
#include "compiler/ir/Kernel.h"

namespace tpuc::mosaic {

/// What a memref of Mosaic stands for: some elements of a block or tensor, or
/// some semaphores.
struct Ref {
  /// A slice that must lie within what it was cut from, once it is accessed.
  struct Bound {
    Value start, size, extent;
    size_t dim;
  };

  std::string name; ///< Of the whole, as in "scratch 1".
  Value whole;      ///< Null for semaphores.
  Type element;
  /// In bytes from the start of the whole, or the first semaphore's number.
  Value offset;
  SmallVector<Value> sizes;
  Shape mostSizes;
  Shape strides; ///< In units of `offset`.
  /// If not null, each element is made of several of this narrower type, which
  /// lie `packedStride` apart, the lowest bits first.
  Type packed;
  int64_t packedStride = 0;
  SmallVector<Bound> bounds;
  /// If not null, the slice may reach into the padding that a chip has after
  /// the array. `sizes` leave that out, and this is the size with it.
  Value paddedBytes;

  static Ref ofBlock(const Scalars &s, std::string name, Value whole);
  static Ref ofSemaphores(const Scalars &s, std::string name, int64_t first,
                          ArrayRef<int64_t> shape);

  Space space() const { return spaceOf(cast<MemRefType>(whole.getType())); }
  bool isStatic() const;
  Value byteSize(const Scalars &s) const;
  /// What a copy of it adds to a semaphore.
  Value signalledBytes(const Scalars &s) const {
    return paddedBytes ? paddedBytes : byteSize(s);
  }

  /// Takes every `step`-th of `size` indices from `start` on.
  void narrow(const Scalars &s, size_t dim, Value start, Value size,
              int64_t step = 1);
  /// Fails if strides cannot express the new shape.
  LogicalResult reshape(const Scalars &s, ArrayRef<int64_t> shape);

  /// Builds the checks of its slices, with the message that names the step.
  void checkBounds(const Scalars &s, ValueRange gridIndex) const;
  /// Packed elements have one more dimension, the last.
  kernel::PartOp part(const Scalars &s) const;
};

} // namespace tpuc::mosaic

#pragma once

#include "compiler/builders/Scalars.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {

struct Range {
  int64_t least, most;

  /// The values that a position takes over the grid, if it is simple enough.
  static std::optional<Range> of(Value position, ArrayRef<int64_t> grid);
};

/// One operand's buffers on the chip, and the transfers that fill or drain
/// them.
struct Stream {
  kernel::BlockAttr block;
  MemRefType type;
  int64_t semaphore = 0;
  bool isPrefetched = false;
  bool isStoredOnce = false;
  Space home = Space::Hbm;
  Value tensorAddress;
  int64_t firstBuffer = 0;
  int64_t bufferBytes = 0;
  size_t firstPosition = 0;
  SmallVector<std::optional<Range>> ranges;
  /// For an output that the body may leave alone, the address of a flag in
  /// SMEM.
  std::optional<int64_t> unwritten;

  /// Whether it has that role, and moves as the grid goes on.
  bool is(kernel::Role role) const {
    return block.getBuffers() > 0 && block.getRole() == role && !isPrefetched;
  }

  /// The memref that the body gets.
  Value blockAt(const Scalars &s, Value buffer) const;
  Value bufferAfter(const Scalars &s, Value buffer) const;
  /// These take the positions of all streams.
  Value moves(const Scalars &s, ArrayRef<Value> from, ArrayRef<Value> to) const;
  /// Moves the part of the block that lies within the tensor, and pads the rest
  /// if the block asks for it.
  void startTransfer(const Scalars &s, ArrayRef<Value> positions,
                     Value buffer) const;
  void wait(const Scalars &s, Value count) const;

  /// These build nothing for a stream without the flag.
  void setWritten(const Scalars &s, bool written) const;
  /// Leaves the flag as the next block needs it.
  void checkWritten(const Scalars &s, size_t output,
                    ValueRange gridIndex) const;

  /// Builds nothing unless the stream `isStoredOnce`.
  void checkStoredOnce(const Scalars &s, size_t output,
                       ArrayRef<Value> positions, ValueRange gridIndex) const;
};

} // namespace tpuc

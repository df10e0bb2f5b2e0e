#pragma once

/// Where the buffers of a kernel's blocks lie in VMEM and SMEM. They form a
/// stack in each memory, so scratch that a scope has freed is used again.

#include "compiler/ir/Kernel.h"
#include "compiler/ir/Machine.h"

namespace tpuc {

/// Whether two different blocks may have the same bytes, one after the other.
bool mayShareMemory(kernel::FuncOp function, size_t a, size_t b);

/// The range of bytes that all buffers of one block take, counted from the
/// bottom of its memory's stack.
struct BlockPlace {
  Space space;
  int64_t start, end;
};

SmallVector<BlockPlace> placeBlocks(const Target &target,
                                    kernel::FuncOp function);

/// The most that the blocks take of one memory at a time.
int64_t bytesIn(Space space, const Target &target, kernel::FuncOp function);

} // namespace tpuc

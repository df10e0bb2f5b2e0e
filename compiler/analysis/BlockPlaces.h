#pragma once

/// Where the buffers of a kernel's blocks lie in VMEM and SMEM. They form a
/// stack in each memory, so scratch that a scope has freed is used again.

#include "compiler/ir/Kernel.h"
#include "compiler/ir/Machine.h"

namespace tpuc {

namespace attr {
/// On a kernel that frees scratch: for each block, the number of the first
/// block that is made after it is freed. Blocks beyond the list's end have room
/// of their own.
constexpr StringLiteral blockLifetimes = "kernel.block_lifetimes";
/// On a kernel: the numbers of the blocks whose tensors must stay in HBM.
constexpr StringLiteral keptInHbm = "kernel.kept_in_hbm";
/// On a kernel: the numbers of the outputs for which it is a fault if a block
/// comes back.
constexpr StringLiteral storedOnce = "kernel.stored_once";
} // namespace attr

/// Whether two different blocks may have the same bytes, one after the other.
bool mayShareMemory(kernel::FuncOp function, size_t a, size_t b);

/// The bytes of all buffers of one block, from the bottom of its stack.
struct BlockPlace {
  Space space;
  int64_t start, end;
};

SmallVector<BlockPlace> placeBlocks(const Target &target,
                                    kernel::FuncOp function);

/// The most that the blocks take of one memory at a time.
int64_t bytesIn(Space space, const Target &target, kernel::FuncOp function);

} // namespace tpuc

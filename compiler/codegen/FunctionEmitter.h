#pragma once

#include "compiler/ir/Machine.h"
#include "compiler/ir/Tpu.h"

namespace tpuc {

/// What the functions of one program are emitted into.
struct Emission {
  tpusim::Executable executable;
  llvm::StringMap<int64_t> bufferNumbers;
  DenseMap<Operation *, int64_t> labelOfCall;
  /// The most scalar slots that a kernel uses.
  int64_t kernelSlots = 0;
  /// The most that a kernel's blocks take, at the top of SMEM.
  int64_t smemBlockBytes = 0;
  /// The `call` instructions, whose targets are known only at the end.
  SmallVector<std::pair<size_t, StringRef>> calls;
};

/// Appends a function of the tpu dialect to the code.
LogicalResult emitFunction(Emission &emission, func::FuncOp function);

} // namespace tpuc

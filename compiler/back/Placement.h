#pragma once

#include "compiler/Machine.h"
#include "compiler/dialects/Kernel.h"

namespace tpuc {

/// The tensor whose memory `tensor` is in. A call's result is in that of its
/// destination, and only reshapes remain as views.
Value storageOf(Value tensor);

/// Where the temporaries of a sequence of calls live. Each does from its first
/// call to its last: in the VMEM above the kernels' blocks if there is room,
/// and else in the scratch buffer.
struct Placement {
  struct Place {
    Space space = Space::Hbm;
    int64_t offset = 0;
  };

  struct Step {
    kernel::CallOp call;
    /// The inputs that were copied into VMEM during the step before, and where.
    llvm::MapVector<Value, int64_t> prefetched;
    int64_t liveScratchBytes = 0;
  };

  DenseMap<Value, Place> temporaries;
  /// An input that is copied to its place among the temporaries first, or null.
  Value preloaded;
  SmallVector<Step> steps;
  int64_t scratchBytes = 0;

  /// Storages in `buffers` have their own, and are no temporaries.
  static Placement plan(const Target &target, const SymbolTable &kernels,
                        ArrayRef<kernel::CallOp> calls,
                        const DenseMap<Value, StringAttr> &buffers,
                        bool usesVmem);
};

} // namespace tpuc

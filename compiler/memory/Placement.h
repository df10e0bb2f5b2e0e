#pragma once

#include "compiler/ir/Kernel.h"
#include "compiler/ir/Machine.h"

namespace tpuc {

/// The tensor whose memory `tensor` is in. The result of a call, a loop or a
/// branch is in that of its destination.
Value storageOf(Value tensor);

/// Where the temporaries of a sequence of steps live. Each does from its first
/// step to its last: in the VMEM above the kernels' blocks if there is room,
/// and else in the scratch buffer.
struct Placement {
  struct Place {
    Space space = Space::Hbm;
    int64_t offset = 0;
  };

  /// Inputs that have a copy in VMEM, and where.
  using Copies = llvm::MapVector<Value, int64_t>;

  struct Step {
    /// Made during a call for the next one, or before a loop for all of it.
    Copies fetched;
    Copies usable;
    int64_t liveScratchBytes = 0;
  };

  DenseMap<Value, Place> temporaries;
  /// An input that is copied to its place among the temporaries first, or null.
  Value preloaded;
  DenseMap<Operation *, Step> steps;
  int64_t scratchBytes = 0;

  /// `ops` are calls, loads and boxes of scalars, and kernel.control, which
  /// stands both before and after the ops of its bodies.
  /// Storages in `buffers` have their own, and are no temporaries.
  static Placement plan(const Target &target, const SymbolTable &kernels,
                        ArrayRef<Operation *> ops,
                        const DenseMap<Value, StringAttr> &buffers,
                        bool usesVmem);
};

} // namespace tpuc

#pragma once

#include "compiler/ir/Kernel.h"
#include "compiler/ir/Machine.h"

namespace tpuc {

/// Returns the tensor that owns the memory of `tensor`, which is called its
/// storage. A view shares the storage of its source. The result of a call, a
/// loop or a branch shares that of its destination.
Value storageOf(Value tensor);

/// Says where each temporary of a program is allocated, and which inputs are
/// prefetched into VMEM. A temporary is a tensor that kernels pass to each
/// other. Placement.cpp explains how the places are chosen.
struct Placement {
  struct Place {
    Space space = Space::Hbm;
    int64_t offset = 0;
  };

  /// Maps each input that has a copy in VMEM to the address of that copy.
  using Copies = llvm::MapVector<Value, int64_t>;

  /// The state of memory at one op.
  struct AtOp {
    /// The copies that this op starts. A call prefetches for the next call, and
    /// a loop fetches what all of its trips read.
    Copies fetched;
    /// The copies that this call can read instead of the originals in HBM.
    Copies usable;
    int64_t liveScratchBytes = 0;
  };

  DenseMap<Value, Place> temporaries;
  /// Under `--schedule xla`, the input that is copied into VMEM before the
  /// first kernel, or null. Its place is in `temporaries`.
  Value preloaded;
  DenseMap<Operation *, AtOp> atOps;
  int64_t scratchBytes = 0;

  /// `ops` lists, in program order, the kernel calls, the loads and stores of
  /// single scalars, and each kernel.control. A kernel.control is listed twice,
  /// before and after the ops of its bodies. The storages in `buffers` already
  /// have a buffer of their own in HBM, so they are not temporaries.
  static Placement plan(const Target &target, const SymbolTable &kernels,
                        ArrayRef<Operation *> ops,
                        const DenseMap<Value, StringAttr> &buffers,
                        bool atLoad);
};

} // namespace tpuc

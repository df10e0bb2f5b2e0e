#pragma once

#include "compiler/analysis/Storage.h"
#include "compiler/memory/CoreShares.h"
#include "compiler/memory/StoredLayouts.h"

namespace tpuc {

class LoopCounters;

/// Says where each temporary of a program is allocated, and which tensors in
/// HBM are prefetched into VMEM. A temporary is a tensor that kernels pass to
/// each other. Placement.cpp and Prefetch.cpp explain the choices.
struct Placement {
  struct Place {
    Space space = Space::Hbm;
    int64_t offset = 0;
    /// If the cores hold only their shares of the tensor, this has for each how
    /// many bytes of the tensor come before `offset`.
    Shape skippedBytes;
    /// As in `tpusim::Temporary`.
    int64_t bytesAtPeak = 0;
  };

  /// A copy in VMEM of what each core will read of a tensor in HBM.
  struct Copy {
    /// As `windowOf` gives it.
    Value window;
    Shares shares;
    Place place;
  };

  /// One transfer, which fills a copy or a piece of it.
  struct Fetch {
    /// Which trip of the loop around the reader the transfer is for.
    enum class Trip { This, First, Next };

    size_t copy = 0;
    /// Where the piece begins and ends, as fractions of the copy.
    double begin = 0, end = 1;
    Trip trip = Trip::This;
  };

  struct AtOp {
    /// The transfers that start just before the op. A loop waits for its own
    /// before its first trip.
    SmallVector<Fetch, 2> fetches;
    /// How many of the oldest transfers the program waits for before this call,
    /// and after it.
    int64_t awaitedBefore = 0, awaitedAfter = 0;
    /// For each operand of a call that is read from a copy, that copy's number.
    llvm::SmallDenseMap<unsigned, size_t> copyOfOperand;
    /// If a transfer in the background takes the place of the call, where in
    /// the call's input it starts.
    std::optional<int64_t> copiesFromByte;
    /// Whether the cores must meet once they have waited after the call, since
    /// the transfers are for all of them.
    bool sharesTransfers = false;
    int64_t liveScratchBytes = 0;
    /// A `#kernel.use` for each tensor of a call. It is null in the load entry.
    ArrayAttr uses;
  };

  DenseMap<Value, Place> temporaries;
  SmallVector<Copy, 0> copies;
  /// Under `--schedule xla`, the input that is copied into VMEM before the
  /// first kernel, or null. Its place is in `temporaries`.
  Value preloaded;
  DenseMap<Operation *, AtOp> atOps;
  int64_t scratchBytes = 0;

  /// `ops` lists, in program order, the kernel calls, the loads and stores of
  /// single scalars, and each kernel.control. A kernel.control is listed twice,
  /// before and after the ops of its bodies. The storages in `buffers` already
  /// have a buffer of their own in HBM, so they are not temporaries.
  static Placement plan(const SymbolTable &kernels,
                        const LoopCounters &counters, ArrayRef<Operation *> ops,
                        const DenseMap<Value, StringAttr> &buffers,
                        const StoredLayouts &layouts, bool atLoad);
};

} // namespace tpuc

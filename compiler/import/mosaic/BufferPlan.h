#pragma once

#include "compiler/analysis/StridedLayout.h"
#include "compiler/ir/Kernel.h"

namespace tpuc::mosaic {

/// Where the tensors of a kernel's body lie.
class BufferPlan {
public:
  struct Place {
    /// Null for the block of temporaries.
    kernel::PartOp part;
    int64_t offsetBytes = 0;
    StridedLayout layout;
  };

  /// Temporaries share memory only if they would need more than `spareBytes`,
  /// since sharing keeps the units from overlapping their work.
  BufferPlan(kernel::FuncOp function, int64_t spareBytes);

  /// In the order of the program, without the bodies of linalg ops.
  ArrayRef<Operation *> ops() const { return order; }
  int64_t temporaryBytes() const { return peakBytes; }

  /// For any tensor that is read, through views too.
  Place placeOf(Value tensor) const;
  /// Whether a generic's result must first get its initial value.
  bool needsInitialValue(OpOperand &init) const;
  /// Whether nothing reads the generic's result from memory.
  static bool isOnlyInitialValue(linalg::GenericOp generic);

private:
  struct Temporary {
    size_t first = 0, last = 0;
    int64_t offsetBytes = 0;
  };
  /// A part, or else the tensor that names a temporary.
  struct Home {
    kernel::PartOp part;
    Value temporary;
    StridedLayout layout;
  };

  void number(Block &block);
  size_t lastUseOf(Value tensor) const;
  bool canStayInPart(kernel::ReadOp read) const;
  bool changes(Operation *op, kernel::PartOp part) const;
  bool touches(Operation *op, kernel::PartOp part) const;
  bool readsOnlyWhatItWrites(linalg::GenericOp generic, const Home &home) const;
  std::optional<Home> findDestination(linalg::GenericOp generic) const;
  static Home temporaryFor(Value tensor);
  void settle(Value tensor, const Home &home);
  void allocate(int64_t spareBytes);

  SmallVector<Operation *> order;
  /// Each op's number, and the last of those within it.
  DenseMap<Operation *, std::pair<size_t, size_t>> spans;
  SmallVector<kernel::PartOp> copyDestinations;
  DenseMap<Value, Home> homes;
  llvm::MapVector<Value, Temporary> temporaries;
  int64_t peakBytes = 0;
};

} // namespace tpuc::mosaic

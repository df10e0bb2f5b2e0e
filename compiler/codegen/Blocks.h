#pragma once

#include "compiler/builders/Scalars.h"
#include "compiler/codegen/LoopMerges.h"

namespace tpuc {

/// A memref in a kernel's body: a tpu.block, or a subview or part of one.
struct PlacedBlock {
  Space space = Space::Vmem;
  Value address; ///< Null for a memref that only gives extents.
  SmallVector<Value> sizes;
  Shape mostSizes;
  Shape strides; ///< In bytes.

  static std::optional<PlacedBlock> of(const Scalars &s, Value memref);
  Value addressOf(const Scalars &s, ValueRange indices) const;
};

/// A linalg op on blocks, as loops over addresses.
struct LoopNest {
  SmallVector<Value> extents;
  Shape mostExtents;
  SmallVector<PlacedBlock> blocks; ///< One for each operand.

  static std::optional<LoopNest> of(const Scalars &s, linalg::LinalgOp op);

  /// The loops whose extents are known only when the program runs.
  Shape varyingLoops() const;
  LoopNest after(const Scalars &s, const LoopMerges &merges) const;

  struct LinearOperand {
    Value address;
    StridedOperand strided;
  };
  /// Fails unless the operand is in VMEM and its map is linear.
  std::optional<LinearOperand> linearize(const Scalars &s,
                                         OpOperand &operand) const;
};

} // namespace tpuc

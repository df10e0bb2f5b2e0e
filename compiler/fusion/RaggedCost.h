#pragma once

#include "compiler/codegen/VectorPlan.h"
#include "compiler/fusion/RaggedProduct.h"
#include "compiler/fusion/StepCosts.h"

namespace tpuc {

/// Estimates a ragged product's time under a blocking, from the costs in
/// sim/cost. The sizes of the groups are not known until the program runs, so
/// the estimate is a mean over even, uneven and lopsided groups.
///
/// The schedule plays no part. Real programs run their experts as tuned
/// kernels, and other blocks would be faster for some sizes and slower for
/// others.
class RaggedCost {
public:
  RaggedCost(const Target &target, const RaggedProduct &product);

  int64_t vmemBytes(const Blocking &blocking) const;
  /// That of the sizes and the table of pieces.
  int64_t smemBytes(const Blocking &blocking) const;
  /// Infinite if the blocks do not fit VMEM, or the table does not fit SMEM.
  double cycles(const Blocking &blocking);

private:
  using Operand = RaggedProduct::Operand;

  /// Some groups of one size. Their number need not be whole.
  struct Groups {
    double count;
    int64_t size;
  };
  struct Sample {
    SmallVector<Groups> groups;
    double weight;
  };
  /// The cycles that one grid step takes on each unit.
  struct StepWork {
    double dequantize = 0, stage = 0, multiply = 0, narrow = 0;
    /// The scalar unit's part in `multiply`.
    double issue = 0;
    BlockTransfer lhs, result;
    /// Those of the weights and of their modifiers.
    SmallVector<BlockTransfer, 3> rhs;
  };
  /// The cycles of a step's transfers.
  struct Transfers {
    double lhs, rhs, result;

    Transfers(const StepWork &work, double cores, double fill);
    double all() const { return lhs + rhs + result; }
  };

  double vectorCycles(ArrayRef<const Operand *> operands,
                      ArrayRef<int64_t> sizes, ArrayRef<int64_t> dims) const;
  double dequantizeCycles(ArrayRef<int64_t> sizes) const;
  BlockTransfer transferOf(const Operand &operand,
                           ArrayRef<int64_t> sizes) const;
  const StepWork &workOf(const Shape &sizes);
  double scalarCycles(const Blocking &blocking, Shape sizes);
  double computeCycles(const Blocking &blocking, Shape sizes, bool narrows);
  double groupCycles(const Blocking &blocking, int64_t size, double cores);
  double cyclesFor(const Sample &sample, const Blocking &blocking);
  int64_t blockCount(const Blocking &blocking, int64_t dim) const {
    return ceilDiv(product.extents[dim], blocking.sizes[dim]);
  }

  const Target &target;
  const RaggedProduct &product;
  SmallVector<Sample, 3> samples;
  std::map<Shape, StepWork> works;
};

} // namespace tpuc

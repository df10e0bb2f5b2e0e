#pragma once

#include "compiler/analysis/Access.h"
#include "compiler/builders/Scalars.h"
#include "compiler/fusion/Blocking.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {

/// Builds a kernel.func over blocked dimensions, and its call.
class KernelBuilder {
public:
  /// What the body knows of the grid step that it is in.
  class GridStep {
  public:
    /// Where the step's block of a dimension starts, and how long it is.
    Value start(int64_t dim) const;
    OpFoldResult size(int64_t dim) const;
    int64_t fullSize(int64_t dim) const;
    ArrayRef<int64_t> blockSizes() const { return kernel.sizes; }
    Value isFirst(ArrayRef<int64_t> dims) const;
    Value isLast(ArrayRef<int64_t> dims) const;
    /// An operand's memref, without what lies beyond the ends of its tensor.
    /// A block with a halo needs `shifts`, which say where in it to start.
    Value block(size_t operand, ArrayRef<int64_t> shifts = {}) const;
    /// The part of this step from `offset` along `dim`, at most `most` long.
    /// Every axis along `dim` must be plain.
    GridStep slice(int64_t dim, Value offset, int64_t most) const;
    /// The same from `first` to below `end`, which lie within this step.
    GridStep part(int64_t dim, Value first, Value end) const;
    /// The memref of a prefetched operand.
    Value prefetched(size_t operand) const { return fullBlocks[operand]; }

    Scalars scalars;

  private:
    friend KernelBuilder;
    struct Slice {
      int64_t fullSize = 0;
      Value offset;
      OpFoldResult size;
    };

    GridStep(const KernelBuilder &kernel, Scalars scalars, Block *block,
             bool knowsSpan = true);
    Value indexOf(int64_t dim) const;
    Value blockStart(int64_t dim) const;
    GridStep cut(int64_t dim, Slice slice) const;

    const KernelBuilder &kernel;
    ValueRange gridIndex;
    SmallVector<Value> fullBlocks;                 ///< By operand.
    llvm::SmallDenseMap<int64_t, Slice, 2> slices; ///< By dimension.
    /// The span of the step's row, along the blocking's live dimension.
    Value spanFirst, spanEnd;
  };

  KernelBuilder(const Target &target, Location location,
                ArrayRef<int64_t> extents, const Blocking &blocking);

  /// These return the operand's number. `tensor` is an input, the destination
  /// of an output, or null for scratch.
  size_t addBlocked(kernel::Role role, Value tensor, Type element,
                    const Access &access, int64_t buffers);
  size_t addWhole(kernel::Role role, Value tensor);
  /// Adds scratch that the body divides up itself, with kernel.part.
  size_t addScratch(int64_t bytes);
  /// An input that is loaded whole into SMEM before the first step.
  size_t addPrefetched(const View &view);
  void skipNumber() { operands.emplace_back(); }

  /// A blocking with a live dimension needs this. `find` gives the first
  /// element and the end of a row's span, and must not ask the row about that
  /// dimension.
  using SpanFinder = std::function<std::array<Value, 2>(const GridStep &row)>;
  void setSpans(SpanFinder find) { findSpan = std::move(find); }

  /// Lets cores share out the grid, as far as it runs along these dimensions
  /// first.
  void allowSplitting(function_ref<bool(int64_t)> isParallel);

  /// Makes the grid visit the blocks of `dim` from the last to the first.
  void walkBackward(int64_t dim) { backwardDim = dim; }

  /// Puts the kernel before the entry, and calls it at the builder. The call's
  /// results are the outputs, in the order in which they were added.
  kernel::CallOp build(OpBuilder &builder, StringRef name,
                       function_ref<void(const GridStep &)> body);

private:
  struct Operand {
    Value tensor;
    kernel::BlockAttr block;
    MemRefType type;
    SmallVector<Axis, 4> axes;
    bool isPrefetched = false;
  };

  /// The block takes the grid index, and the first `operandCount` operands.
  Block *createBlock(OpBuilder &builder, Region &region, size_t operandCount,
                     bool takesSpan) const;
  void buildSpan(OpBuilder &builder) const;
  void buildPositions(OpBuilder &builder, Region &region) const;

  const Target &target;
  Location location;
  Shape extents, sizes;
  Shape gridDims;
  int64_t liveDim;
  SpanFinder findSpan;
  int64_t parallelDims = 0;
  int64_t backwardDim = -1;
  size_t prefetchedCount = 0;
  SmallVector<Operand, 4> operands;
  Shape argumentOrder; ///< The operands: inputs, outputs, scratch.
};

} // namespace tpuc

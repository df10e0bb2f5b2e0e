#pragma once

#include "compiler/fusion/Spans.h"
#include "compiler/kernel/KernelBuilder.h"

namespace tpuc {

/// Builds the scalar code with which a group's kernel finds what is live: the
/// span of each row of the grid, and the parts of each step or slice. Under a
/// blocking that skips nothing, it builds nothing and everything is live.
class LiveSteps {
public:
  using GridStep = KernelBuilder::GridStep;

  LiveSteps(const Group &group, const Blocking &blocking);

  /// Gives the kernel its spans, and the symbols as prefetched operands. The
  /// group's buffers must have been added before.
  void addTo(KernelBuilder &kernel);

  /// A slice, without the part of its step that is masked for all of it.
  GridStep narrowed(const GridStep &step) const;
  /// Calls `build` for the parts of a narrowed step along the live dimension.
  /// They are the plain part, and those before and after it; or the whole step,
  /// if the loop would gain nothing.
  void
  forEachPart(const GridStep &step, const Group::Loop &loop,
              function_ref<void(const GridStep &, bool isPlain)> build) const;
  /// As `cloneBody`, for the plain part.
  SmallVector<Value>
  clonePlainBody(OpBuilder &builder, linalg::GenericOp member,
                 ValueRange arguments,
                 function_ref<Value(unsigned)> indexOf) const;

  /// Whether the loop finds a maximum that has limits.
  bool limitsMaximumOf(const Group::Loop &loop) const;
  /// Whether that maximum is final in this step, and must obey them.
  Value mustCheck(const GridStep &step) const;
  /// Builds the check of one maximum, which is an f32.
  void check(const Scalars &s, Value maximum) const;

private:
  using Span = Spans<Scalars>::Span;
  using Box = Spans<Scalars>::Box;

  bool needsLoop() const;
  Value addSymbols(const GridStep &step, Box &box) const;
  /// Without `covered`, the span that `live.sets` touch in the step's box, as
  /// far as they lie `within`.
  Span spanOf(const GridStep &step, const IndexSet *covered = nullptr,
              std::optional<Span> within = {}) const;
  Span spanAtPoints(const GridStep &step, const IndexSet *covered,
                    std::optional<Span> within, Box box,
                    ArrayRef<int64_t> dimsLeft) const;

  const Group &group;
  const Blocking &blocking;
  const Liveness *live;
  /// For each symbol that is loaded, its operand.
  DenseMap<size_t, size_t> operands;
};

} // namespace tpuc

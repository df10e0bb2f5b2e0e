#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Element `i` of `shape` lies at `offset + sum(i * strides)`.
struct StridedLayout {
  int64_t offset = 0;
  Shape shape;
  Shape strides;

  static StridedLayout rowMajor(ArrayRef<int64_t> shape);
  /// Whether it covers `elements` elements in their own order.
  bool isWhole(int64_t elements) const;

  /// This layout counts the elements of `inner` in row-major order. Returns the
  /// layout that addresses what `inner` does, if strides can express it.
  std::optional<StridedLayout> over(const StridedLayout &inner) const;
};

struct View {
  Value base;
  StridedLayout layout;

  /// Looks through kernel.view ops for as long as their layouts compose.
  static View of(Value tensor);
};

/// Composes with `base` if that is a view too. Creates nothing for a view that
/// would change nothing.
Value createView(OpBuilder &builder, Location location, Value base,
                 const StridedLayout &layout);
Value createReshape(OpBuilder &builder, Location location, Value tensor,
                    ArrayRef<int64_t> shape);

/// Visits the uses of a tensor, looking through its views and paddings, and
/// beyond the end of the fusion group that computes it.
void forEachUse(Value tensor, function_ref<void(OpOperand &)> visit);

} // namespace tpuc

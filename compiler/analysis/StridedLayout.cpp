#include "compiler/analysis/StridedLayout.h"

#include "compiler/ir/Kernel.h"

namespace tpuc {

StridedLayout StridedLayout::rowMajor(ArrayRef<int64_t> shape) {
  return {0, Shape(shape), Shape(computeSuffixProduct(shape))};
}

bool StridedLayout::isWhole(int64_t elements) const {
  int64_t expected = 1;
  for (auto [size, stride] : llvm::reverse(llvm::zip(shape, strides))) {
    if (size != 1 && stride != expected)
      return false;
    expected *= size;
  }
  return offset == 0 && expected == elements;
}

std::optional<StridedLayout>
StridedLayout::over(const StridedLayout &inner) const {
  // The inner dimensions, merged wherever they are evenly spaced.
  struct Digit {
    int64_t size, stride;
    int64_t weight = 0;          ///< Its step in the row-major count.
    int64_t least = 0, most = 0; ///< The values that this layout gives it.
  };
  SmallVector<Digit> digits;
  for (auto [size, stride] : llvm::zip(inner.shape, inner.strides)) {
    if (size == 1)
      continue;
    if (!digits.empty() && digits.back().stride == stride * size)
      digits.back() = {digits.back().size * size, stride};
    else
      digits.push_back({size, stride});
  }
  int64_t weight = 1;
  for (Digit &digit : llvm::reverse(digits))
    digit.weight = std::exchange(weight, weight * digit.size);
  if (weight == 0)
    return std::nullopt;

  StridedLayout result = {inner.offset, shape, Shape(shape.size())};
  int64_t rest = offset;
  for (Digit &digit : digits) {
    digit.least = digit.most = rest / digit.weight;
    result.offset += digit.least * digit.stride;
    rest %= digit.weight;
  }
  for (auto [size, stride, composed] :
       llvm::zip(shape, strides, result.strides)) {
    rest = size > 1 ? stride : 0;
    for (Digit &digit : digits) {
      int64_t step = rest / digit.weight;
      rest %= digit.weight;
      composed += step * digit.stride;
      (step < 0 ? digit.least : digit.most) += step * (size - 1);
    }
  }
  // A digit that would carry into the next is not linear.
  for (const Digit &digit : digits)
    if (digit.least < 0 || digit.most >= digit.size)
      return std::nullopt;
  return result;
}

View View::of(Value tensor) {
  auto view = tensor.getDefiningOp<kernel::ViewOp>();
  if (!view)
    return {tensor, StridedLayout::rowMajor(shapeOf(tensor))};
  StridedLayout layout = {view.getOffsetAttr().getInt(), Shape(shapeOf(tensor)),
                          Shape(view.getStrides())};
  View source = of(view.getSource());
  if (std::optional<StridedLayout> composed = layout.over(source.layout))
    return {source.base, *composed};
  return {view.getSource(), layout};
}

Value createView(OpBuilder &builder, Location location, Value base,
                 const StridedLayout &layout) {
  if (base.getDefiningOp<kernel::ViewOp>()) {
    View source = View::of(base);
    if (std::optional<StridedLayout> composed = layout.over(source.layout))
      return createView(builder, location, source.base, *composed);
  }
  auto type = cast<RankedTensorType>(base.getType());
  if (type.getShape() == ArrayRef(layout.shape) &&
      layout.isWhole(type.getNumElements()))
    return base;
  return kernel::ViewOp::create(builder, location, type.clone(layout.shape),
                                base, layout.offset, layout.strides);
}

Value createReshape(OpBuilder &builder, Location location, Value tensor,
                    ArrayRef<int64_t> shape) {
  return createView(builder, location, tensor, StridedLayout::rowMajor(shape));
}

void forEachUse(Value tensor, function_ref<void(OpOperand &)> visit) {
  for (OpOperand &use : tensor.getUses()) {
    if (isa<kernel::ViewOp, tensor::PadOp>(use.getOwner()))
      forEachUse(use.getOwner()->getResult(0), visit);
    else if (isa<kernel::ReturnOp>(use.getOwner()))
      forEachUse(
          use.getOwner()->getParentOp()->getResult(use.getOperandNumber()),
          visit);
    else
      visit(use);
  }
}

} // namespace tpuc

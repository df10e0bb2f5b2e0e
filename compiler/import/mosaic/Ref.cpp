#include "compiler/import/mosaic/Ref.h"

#include "compiler/analysis/StridedLayout.h"
#include "compiler/builders/GridStep.h"

namespace tpuc::mosaic {

static void setShape(const Scalars &s, Ref &ref, ArrayRef<int64_t> shape) {
  ref.mostSizes = Shape(shape);
  ref.sizes =
      llvm::map_to_vector(shape, [&](int64_t size) { return s.index(size); });
}

Ref Ref::ofSemaphores(const Scalars &s, std::string name, int64_t first,
                      ArrayRef<int64_t> shape) {
  Ref ref = {std::move(name), {}, s.builder.getI32Type(), s.index(first)};
  setShape(s, ref, shape);
  ref.strides = StridedLayout::rowMajor(shape).strides;
  return ref;
}

Ref Ref::ofBlock(const Scalars &s, std::string name, Value whole) {
  Ref ref = ofSemaphores(s, std::move(name), 0, shapeOf(whole));
  ref.whole = whole;
  ref.element = getElementTypeOrSelf(whole);
  for (int64_t &stride : ref.strides)
    stride *= elementBytesOf(ref.element);
  return ref;
}

bool Ref::isStatic() const {
  return llvm::all_of(
      sizes, [](Value size) { return matchPattern(size, m_Constant()); });
}

Value Ref::byteSize(const Scalars &s) const {
  Value bytes = s.index(elementBytesOf(element));
  for (Value size : sizes)
    bytes = s.mul(size, bytes);
  return bytes;
}

void Ref::narrow(const Scalars &s, size_t dim, Value start, Value size,
                 int64_t step) {
  bounds.push_back(
      {start, s.add(s.mul(size, step), 1 - step), sizes[dim], dim});
  offset = s.add(s.mul(start, strides[dim]), offset);
  sizes[dim] = size;
  mostSizes[dim] = getConstantIntValue(size).value_or(mostSizes[dim]);
  strides[dim] *= mostSizes[dim] == 1 ? 1 : step;
}

LogicalResult Ref::reshape(const Scalars &s, ArrayRef<int64_t> shape) {
  std::optional<StridedLayout> layout;
  if (isStatic() && !ShapedType::isDynamicShape(shape) &&
      productOf(shape) == productOf(mostSizes))
    layout = StridedLayout::rowMajor(shape).over({0, mostSizes, strides});
  if (!layout)
    return failure();
  setShape(s, *this, shape);
  strides = layout->strides;
  return success();
}

void Ref::checkBounds(const Scalars &s, ValueRange gridIndex) const {
  for (auto [start, size, extent, dim] : bounds) {
    Value limit = s.add(s.sub(extent, size), 1);
    if (std::optional<int64_t> first = getConstantIntValue(start);
        first && *first >= 0 && *first < getConstantIntValue(limit))
      continue;
    checkAtStep(s, start, limit,
                "an access to " + name +
                    " is out of range: it takes {} from index {} on, but "
                    "dimension " +
                    std::to_string(dim) + " has {},",
                {size, start, extent}, gridIndex);
  }
}

kernel::PartOp Ref::part(const Scalars &s) const {
  Type stored = packed ? packed : element;
  Shape shape = mostSizes, steps = strides;
  SmallVector<Value> extents = isStatic() ? SmallVector<Value>() : sizes;
  if (packed) {
    shape.push_back(elementBytesOf(element) / elementBytesOf(packed));
    steps.push_back(packedStride);
    if (!isStatic())
      extents.push_back(s.index(shape.back()));
  }
  for (int64_t &step : steps)
    step /= elementBytesOf(stored);
  return s.create<kernel::PartOp>(MemRefType::get(shape, stored), whole, offset,
                                  steps, extents);
}

} // namespace tpuc::mosaic

#include "compiler/fusion/Blocking.h"

namespace tpuc {

static bool suits(const Blocking &blocking, const Group &group) {
  const Shape &sizes = blocking.sizes;
  if (sizes.size() != group.extents.size() ||
      (blocking.liveDim >= 0 &&
       (!group.live || group.live->dim != blocking.liveDim)))
    return false;

  auto previous = Group::DimKind::Parallel;
  for (int64_t dim : blocking.order) {
    Group::DimKind kind = group.kinds[dim];
    bool isCut = sizes[dim] < group.extents[dim];
    if (sizes[dim] > group.extents[dim] ||
        (isCut && kind == Group::DimKind::Whole) || (isCut && kind < previous))
      return false;
    previous = isCut ? kind : previous;
  }
  return !blocking.isSliced() || group.canSlice(blocking.slicedDim);
}

Shape Blocking::gridDims(ArrayRef<int64_t> extents) const {
  Shape dims = llvm::filter_to_vector<6>(order, [&](int64_t dim) {
    return sizes[dim] < extents[dim] && dim != liveDim;
  });
  if (liveDim >= 0)
    dims.push_back(liveDim);
  return dims;
}

bool Blocking::rescales(const Group &group) const {
  return group.runningMax &&
         llvm::any_of(group.accumulatedDims(), [&](int64_t dim) {
           return sizes[dim] < group.extents[dim];
         });
}

std::optional<Blocking> Blocking::from(kernel::BlockingAttr attribute,
                                       const Group &group) {
  if (!attribute)
    return std::nullopt;
  Blocking blocking = {Shape(attribute.getSizes().asArrayRef()),
                       Shape(attribute.getOrder().asArrayRef()),
                       attribute.getSlicedDim(),
                       attribute.getSliceSize(),
                       attribute.getDeep(),
                       attribute.getLiveDim()};
  return suits(blocking, group) ? std::optional(blocking) : std::nullopt;
}

kernel::BlockingAttr Blocking::toAttribute(MLIRContext *context) const {
  return kernel::BlockingAttr::get(context,
                                   DenseI64ArrayAttr::get(context, sizes),
                                   DenseI64ArrayAttr::get(context, order),
                                   slicedDim, sliceSize, deep, liveDim);
}

} // namespace tpuc

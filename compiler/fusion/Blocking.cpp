#include "compiler/fusion/Blocking.h"

namespace tpuc {

static bool suits(const Blocking &blocking, const Group &group) {
  const Shape &sizes = blocking.sizes;
  if (sizes.size() != group.extents.size() ||
      blocking.order.size() != sizes.size() ||
      !isPermutationVector(blocking.order))
    return false;

  bool accumulating = false;
  for (int64_t dim : blocking.order) {
    Group::DimKind kind = group.kinds[dim];
    bool isCut = sizes[dim] < group.extents[dim];
    if (sizes[dim] < 1 || sizes[dim] > group.extents[dim] ||
        (isCut && kind == Group::DimKind::Whole) ||
        (isCut && accumulating && kind == Group::DimKind::Parallel))
      return false;
    accumulating |= isCut && kind == Group::DimKind::Accumulated;
  }
  return !blocking.isSliced() ||
         (blocking.slicedDim < std::ssize(sizes) &&
          group.canSlice(blocking.slicedDim) && blocking.sliceSize > 0 &&
          blocking.sliceSize < sizes[blocking.slicedDim]);
}

bool Blocking::rescales(const Group &group) const {
  return group.runningMax &&
         llvm::any_of(group.accumulatedDims(), [&](int64_t dim) {
           return sizes[dim] < group.extents[dim];
         });
}

std::optional<Blocking> Blocking::readFrom(const Group &group) {
  auto read = [&](StringRef name) {
    auto list = group.members.back().op->getAttrOfType<DenseI64ArrayAttr>(name);
    return list ? Shape(list.asArrayRef()) : Shape();
  };
  Blocking blocking = {read(attr::blocks), read(attr::order)};
  if (Shape slices = read(attr::slices); slices.size() == 2) {
    blocking.slicedDim = slices[0];
    blocking.sliceSize = slices[1];
  }
  blocking.deep = group.members.back().op->hasAttr(attr::deep);
  return suits(blocking, group) ? std::optional(blocking) : std::nullopt;
}

void Blocking::writeTo(const Group &group) const {
  Operation *last = group.members.back().op;
  Builder builder(last);
  last->setAttr(attr::blocks, builder.getDenseI64ArrayAttr(sizes));
  last->setAttr(attr::order, builder.getDenseI64ArrayAttr(order));
  if (deep)
    last->setAttr(attr::deep, builder.getUnitAttr());
  if (isSliced())
    last->setAttr(attr::slices,
                  builder.getDenseI64ArrayAttr({slicedDim, sliceSize}));
}

} // namespace tpuc

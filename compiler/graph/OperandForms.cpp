#include "compiler/graph/OperandForms.h"

#include "compiler/builders/GenericBuilder.h"

namespace tpuc {

static bool isUnfolded(const Axis &axis, ArrayRef<int64_t> unfolded) {
  return !axis.plain && llvm::any_of(axis.terms, [&](Axis::Term term) {
    return llvm::is_contained(unfolded, term.iterDim);
  });
}

static Axis plainAxis(int64_t iterDim, int64_t size, int64_t stride = 0) {
  return {stride, size, 0, {{iterDim, 1}}};
}

OperandForm OperandForm::copied(const Access &given, ArrayRef<int64_t> extents,
                                ArrayRef<int64_t> innermost,
                                ArrayRef<int64_t> unfolded) {
  // Each axis of the copy, with the number of the given axis that it repeats.
  SmallVector<std::pair<Axis, int64_t>> axes;
  for (auto [number, axis] : llvm::enumerate(given.axes)) {
    if (!isUnfolded(axis, unfolded))
      axes.emplace_back(axis, number);
    else
      for (Axis::Term term : axis.terms)
        axes.emplace_back(plainAxis(term.iterDim, extents[term.iterDim]), -1);
  }
  for (int64_t iterDim : innermost)
    if (!given.uses(iterDim))
      axes.emplace_back(plainAxis(iterDim, extents[iterDim]), -1);
  std::ranges::stable_sort(axes, {}, [&](const auto &entry) -> int64_t {
    if (!entry.first.plain)
      return -1;
    const auto *at = llvm::find(innermost, entry.first.iterDim());
    return at == innermost.end() ? -2 : at - innermost.begin();
  });

  OperandForm form = {{.padding = given.padding}, DenseCopy{{}, given}};
  Access &source = form.copy->source;
  Shape copyDims(extents.size());
  for (auto [dim, entry] : llvm::enumerate(axes)) {
    form.copy->extents.push_back(entry.first.size);
    if (entry.second < 0)
      copyDims[entry.first.iterDim()] = static_cast<int64_t>(dim);
  }
  for (Axis &axis : source.axes)
    for (Axis::Term &term : axis.terms)
      term.iterDim = copyDims[term.iterDim];

  Shape strides = StridedLayout::rowMajor(form.copy->extents).strides;
  for (auto [dim, entry, stride] : llvm::enumerate(axes, strides)) {
    auto &[axis, number] = entry;
    if (number >= 0) {
      Axis &read = source.axes[number];
      read = plainAxis(static_cast<int64_t>(dim), axis.size, axis.stride);
      // An outer axis that runs backward is copied as it lies, and read
      // backward, which is free.
      if (axis.stride < 0 && stride > 1) {
        source.offset += axis.stride * (axis.size - 1);
        read.stride = -axis.stride;
        form.access.offset += stride * (axis.size - 1);
        stride = -stride;
      }
    }
    axis.stride = stride;
    form.access.axes.push_back(axis);
  }
  return form;
}

OperandForm OperandForm::overlapping(const Access &given,
                                     ArrayRef<int64_t> extents,
                                     ArrayRef<int64_t> unfolded) {
  OperandForm form = {given};
  if (llvm::any_of(given.axes, [&](const Axis &axis) {
        return isUnfolded(axis, unfolded) &&
               (axis.start < 0 || axis.start + axis.span(extents) > axis.size);
      })) {
    DenseCopy &copy = form.copy.emplace(Shape(), given);
    for (auto [dim, read, axis] :
         llvm::enumerate(copy.source.axes, form.access.axes)) {
      axis.size = axis.span(extents);
      axis.start = 0;
      read.terms = {{static_cast<int64_t>(dim), 1}};
      copy.extents.push_back(axis.size);
    }
    form.access = {.axes = form.access.axes};
    for (auto [axis, stride] : llvm::zip(
             form.access.axes, StridedLayout::rowMajor(copy.extents).strides))
      axis.stride = stride;
  }

  for (const Axis &axis : std::exchange(form.access.axes, {})) {
    if (!isUnfolded(axis, unfolded)) {
      form.access.axes.push_back(axis);
      continue;
    }
    form.access.offset += axis.start * axis.stride;
    for (auto [iterDim, coefficient] : axis.terms)
      form.access.axes.push_back(
          plainAxis(iterDim, extents[iterDim], coefficient * axis.stride));
  }
  form.access.sortAxes();
  return form;
}

std::pair<Value, AffineMap> createOperand(OpBuilder &builder, Location location,
                                          const Access &access,
                                          ArrayRef<int64_t> extents,
                                          ArrayRef<int64_t> covered) {
  SmallVector<Axis> axes;
  for (int64_t iterDim : covered)
    if (!access.uses(iterDim))
      axes.push_back(plainAxis(iterDim, extents[iterDim]));
  llvm::append_range(axes, access.axes);

  StridedLayout layout = {access.offset};
  Shape low, high;
  SmallVector<AffineExpr> indices;
  for (const Axis &axis : axes) {
    layout.shape.push_back(axis.size);
    layout.strides.push_back(axis.stride);
    low.push_back(std::max<int64_t>(-axis.start, 0));
    high.push_back(
        std::max<int64_t>(axis.start + axis.span(extents) - axis.size, 0));
    AffineExpr index = builder.getAffineConstantExpr(axis.start + low.back());
    for (auto [iterDim, coefficient] : axis.terms)
      index = index + builder.getAffineDimExpr(iterDim) * coefficient;
    indices.push_back(index);
    // Linalg wants a dimension that one loop alone indexes to have its extent.
    if (isa<AffineDimExpr>(index)) {
      low.back() = std::min(low.back(), axis.span(extents));
      layout.shape.back() = axis.span(extents) - low.back() - high.back();
    }
  }
  Value tensor = createView(builder, location, access.base, layout);
  if (llvm::any_of(llvm::concat<int64_t>(low, high),
                   [](int64_t edge) { return edge > 0; }))
    tensor = createPad(builder, location, tensor, low, high, access.padding);
  return {tensor,
          AffineMap::get(extents.size(), 0, indices, builder.getContext())};
}

Value createCopy(OpBuilder &builder, Location location, const DenseCopy &copy) {
  auto [tensor, map] =
      createOperand(builder, location, copy.source, copy.extents);
  GenericBuilder generic(builder, location, copy.extents);
  generic.addInput(tensor, map);
  generic.addFreshOutput(getElementTypeOrSelf(tensor), generic.identity());
  auto body = [](OpBuilder &, ValueRange x, ValueRange) { return x; };
  return generic.build(body).getResult(0);
}

} // namespace tpuc

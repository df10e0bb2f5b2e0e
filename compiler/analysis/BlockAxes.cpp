#include "compiler/analysis/BlockAxes.h"

namespace tpuc {

Shape blockShapeOf(const Access &access, ArrayRef<int64_t> sizes) {
  return llvm::map_to_vector<6>(
      access.axes, [&](const Axis &axis) { return axis.span(sizes); });
}

Shape stridesInBlock(const Target &target, const Access &access,
                     int64_t elementBytes, ArrayRef<int64_t> sizes,
                     ArrayRef<int64_t> iterDims) {
  Shape strides(iterDims.size());
  VmemLayout layout(target, blockShapeOf(access, sizes), elementBytes);
  for (auto [axis, stride] : llvm::zip(access.axes, layout.strides))
    for (Axis::Term term : axis.terms)
      strides[llvm::find(iterDims, term.iterDim) - iterDims.begin()] +=
          term.coefficient * stride;
  return strides;
}

void loadWithGaps(const Target &target, Access &access, Type element) {
  // With longer steps, picking elements is as slow as moving them one by one.
  auto isNear = [&](const Axis &axis) {
    return axis.stride != 0 && axis.size > 1 &&
           2 * std::abs(axis.stride) * elementBytesOf(element) <=
               target.hbm.burstBytes;
  };
  // Only one axis can have padding, so a window is taken alone.
  ArrayRef<Axis> near;
  int64_t run = 1;
  bool isDense = true;
  for (const Axis &axis : llvm::reverse(access.axes)) {
    if (!isNear(axis) || (!near.empty() && !(axis.plain && near[0].plain)))
      break;
    near = ArrayRef(&axis, near.size() + 1);
    isDense &= axis.stride == std::exchange(run, run * axis.size);
  }
  if (isDense)
    return;

  Axis whole = {.stride = 1, .size = 1, .plain = false};
  for (const Axis &axis : near) {
    int64_t last = (axis.size - 1) * std::abs(axis.stride);
    whole.size += last;
    whole.start += axis.start * axis.stride;
    for (Axis::Term term : axis.terms)
      whole.terms.push_back({term.iterDim, term.coefficient * axis.stride});
    if (axis.stride > 0)
      continue;
    access.offset -= last;
    whole.start += last;
    // A block at the edge starts before the tensor does.
    if (!access.padding)
      access.padding = Builder(element.getContext()).getZeroAttr(element);
  }
  access.axes.pop_back_n(near.size());
  access.axes.push_back(whole);
}

namespace {

/// The plain dimensions of `access` that satisfy `belongs`, outermost first.
Shape plainDimsOf(const Access &access, function_ref<bool(int64_t)> belongs) {
  Shape iterDims;
  for (const Axis &axis : access.axes)
    if (axis.plain && belongs(axis.iterDim()))
      iterDims.push_back(axis.iterDim());
  return iterDims;
}

bool endsAmong(const Access &access, ArrayRef<int64_t> iterDims) {
  return !access.axes.empty() && access.axes.back().plain &&
         llvm::is_contained(iterDims, access.axes.back().iterDim());
}

} // namespace

void orderAxesForMxu(Access &first, Access &second, Access &result) {
  auto isSummed = [&](int64_t iterDim) { return !result.uses(iterDim); };
  auto isBatch = [&](int64_t iterDim) {
    return first.uses(iterDim) && second.uses(iterDim) && result.uses(iterDim);
  };

  // The columns are the dimensions that belong to the same factor as the last
  // of the result.
  int64_t lastColumn = result.axes.empty() ? -1 : result.axes.back().iterDim();
  bool firstStays = first.uses(lastColumn) && !second.uses(lastColumn);
  Access &weights = firstStays ? first : second;
  Access &rows = firstStays ? second : first;
  Shape columns = plainDimsOf(result, [&](int64_t iterDim) {
    return weights.plainAxisOf(iterDim) && !rows.uses(iterDim);
  });

  // The rows set the order of the sum. The tap of the innermost window can
  // extend it, if the window lies just outside.
  Shape depths = plainDimsOf(rows, [&](int64_t iterDim) {
    return isSummed(iterDim) && weights.plainAxisOf(iterDim);
  });
  for (const Access *factor : {&rows, &weights})
    for (const Axis &axis : llvm::reverse(factor->axes))
      for (Axis::Term term : axis.terms)
        if (!axis.plain && isSummed(term.iterDim))
          depths.insert(depths.begin(), term.iterDim);

  // Batches go first, since a grid step takes only a few of them.
  auto arrange = [&](Access &access, ArrayRef<int64_t> inner,
                     ArrayRef<int64_t> innermost) {
    auto rankOf = [&](const Axis &axis) -> std::pair<int, int64_t> {
      if (axis.terms.empty() || (axis.plain && isBatch(axis.iterDim())))
        return {0, 0};
      // A window stands where its tap does.
      for (Axis::Term term : axis.terms)
        for (auto [place, dims] : {std::pair(2, inner), {3, innermost}})
          if (const auto *at = llvm::find(dims, term.iterDim); at != dims.end())
            return {place, at - dims.begin()};
      return {1, 0};
    };
    if (access.axes.size() > 2)
      std::ranges::stable_sort(access.axes.begin(), access.axes.end() - 1, {},
                               rankOf);
  };
  if (endsAmong(weights, columns))
    arrange(weights, depths, columns);
  else
    arrange(weights, columns, depths);
  arrange(rows, {}, depths);
  arrange(result, {}, columns);
}

} // namespace tpuc

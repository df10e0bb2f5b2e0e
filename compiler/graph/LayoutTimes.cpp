#include "compiler/graph/LayoutTimes.h"

#include "compiler/analysis/BlockAxes.h"
#include "compiler/analysis/Dimensions.h"

namespace tpuc {

StridedOperand asOneBlock(const Target &target, const Access &access,
                          ElementType type, ArrayRef<int64_t> extents) {
  return {type, stridesInBlock(target, access, byteSizeOf(type), extents,
                               allDims(extents.size()))};
}

Access denseAccess(ArrayRef<int64_t> extents, Shape iterDims,
                   ArrayRef<int64_t> innermost) {
  for (int64_t last : innermost)
    std::ranges::stable_partition(iterDims,
                                  [&](int64_t dim) { return dim != last; });
  llvm::erase_if(iterDims, [&](int64_t dim) { return extents[dim] == 1; });
  Access access;
  for (auto [iterDim, stride] : llvm::zip(
           iterDims, StridedLayout::rowMajor(pick(extents, iterDims)).strides))
    access.axes.push_back({stride, extents[iterDim], 0, {{iterDim, 1}}});
  return access;
}

double transferCycles(const Target &target, const Access &access,
                      ElementType type, ArrayRef<int64_t> extents) {
  Shape shape = blockShapeOf(access, extents);
  int64_t elements = productOf(shape), run = 1;
  for (auto [axis, size] : llvm::reverse(llvm::zip(access.axes, shape))) {
    if (axis.stride != run)
      break;
    run *= size;
  }
  return std::max(hbmBusyCycles(target, {1, byteSizeOf(type, elements)}),
                  real(elements) / real(run * target.dma.runsPerCycle));
}

double roundTripCycles(const Target &target, int64_t bytes) {
  return 2 * (hbmBusyCycles(target, {1, bytes}) +
              target.cyclesOfNs(target.hbm.latencyNs));
}

double vectorCycles(const Target &target, ArrayRef<int64_t> extents,
                    const VectorWork &work) {
  if (std::optional<VectorPlan> plan =
          VectorPlan::choose(target, extents, work))
    return real(plan->cost.issueCycles);
  // With too many loops, blocks will be small, and registers mostly empty.
  return real(productOf(extents)) / real(target.vector.lanes);
}

double copyCycles(const Target &target, const Access &source,
                  const Access &dest, ElementType type,
                  ArrayRef<int64_t> extents) {
  // A loop that neither side runs along is not part of the copy.
  Shape walked(extents);
  for (int64_t iterDim : allDims(extents.size()))
    if (!source.uses(iterDim) && !dest.uses(iterDim))
      walked[iterDim] = 1;
  return vectorCycles(target, walked,
                      {{asOneBlock(target, source, type, extents)},
                       {asOneBlock(target, dest, type, extents)},
                       {std::nullopt}});
}

TimedForm TimedForm::of(const Target &target, OperandForm form, Type element) {
  TimedForm timed = {std::move(form), elementTypeOf(element)};
  if (!timed.form.copy)
    return timed;
  auto [extents, source] = *timed.form.copy;
  source.sortAxes();
  loadWithGaps(target, source, element);
  ElementType type = timed.type;
  Access dest = denseAccess(extents, allDims(extents.size()));
  LayoutTime time = {.vector = copyCycles(target, source, dest, type, extents),
                     .transfers =
                         transferCycles(target, source, type, extents)};
  timed.isFused = timed.form.access.isPlain() &&
                  llvm::any_of(source.axes, [](const Axis &axis) {
                    return axis.terms.size() > 1;
                  });
  if (timed.isFused) {
    // The vector unit has the product's epilogue to do as well.
    time.vector *= 1.5;
    timed.time = time;
    return timed;
  }
  time.transfers += transferCycles(target, dest, type, extents);
  timed.time.apart =
      std::max(time.vector, time.transfers) + roundTripCycles(target, 0);
  return timed;
}

TimedForm TimedForm::asGiven(OpOperand &operand) {
  return {{*Access::of(operand)},
          elementTypeOf(operand.get().getType()),
          {},
          /*isAsGiven=*/true};
}

} // namespace tpuc

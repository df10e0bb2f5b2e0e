/// Chooses which dimensions of an op on the vector unit lie along the lanes.
/// Most ops leave their inputs as they are. The exceptions are windows, which
/// want the channels there, and short last axes, which leave lanes empty.

#include "compiler/analysis/BlockAxes.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/graph/LayoutChoice.h"
#include "compiler/graph/LayoutTimes.h"

namespace tpuc {
namespace {

class LaneLayoutSearch {
public:
  explicit LaneLayoutSearch(linalg::GenericOp generic)
      : target(targetOf(generic)), generic(generic),
        extents(generic.getStaticLoopRanges()),
        resultDims(dimsOf(generic.getIndexingMapsArray().back())),
        inputs(usedInputsOf(generic)) {}

  LayoutChoice run(ArrayRef<int64_t> innermost) {
    // Without windows, the lanes follow the largest input.
    consider(innermost.take_back(innermost.empty() ? 0 : 1), innermost,
             /*copiesAll=*/false);
    auto *windowed = llvm::find_if(inputs, [](OpOperand *input) {
      return llvm::any_of(Access::of(*input)->axes, [](const Axis &axis) {
        return axis.terms.size() > 1;
      });
    });
    if (windowed == inputs.end()) {
      if (Shape lanes = shortDimsOfLargestInput(); lanes.size() > 1)
        consider(lanes, innermost, /*copiesAll=*/false);
      considerLongDims(innermost);
      return best;
    }

    Shape plain;
    Access access = *Access::of(**windowed);
    for (const Axis &axis : access.axes)
      if (axis.plain && llvm::is_contained(resultDims, axis.iterDim()))
        plain.push_back(axis.iterDim());
    // Neighbouring windows can share the lanes with their channels.
    if (const auto &axes = access.axes; axes.size() > 1 && axes.back().plain)
      for (Axis::Term term : axes[axes.size() - 2].terms)
        if (llvm::is_contained(resultDims, term.iterDim))
          consider({term.iterDim, axes.back().iterDim()}, innermost,
                   /*copiesAll=*/false);
    for (size_t turn = 0; turn < plain.size(); ++turn) {
      consider(plain.back(), plain.back(), /*copiesAll=*/true);
      if (plain.size() > 1)
        consider(plain, plain, /*copiesAll=*/true);
      std::rotate(plain.begin(), plain.begin() + 1, plain.end());
    }
    return best;
  }

private:
  /// If a short last axis makes the op slow, its results may end in a long one
  /// instead, as when the x, y and z of points become three planes.
  void considerLongDims(ArrayRef<int64_t> innermost) {
    const Target::Vector &unit = target.vector;
    int64_t registers = productOf(extents) / (unit.sublanes * unit.lanes);
    Access usual = denseAccess(extents, resultDims, innermost);
    if (usual.axes.empty() || registers < target.launchCycles / 4 ||
        bestCycles < real(2 * registers) ||
        llvm::none_of(
            extents, [&](int64_t n) { return n > 1 && 4 * n <= unit.lanes; }))
      return;
    Shape order =
        llvm::map_to_vector<6>(usual.axes, std::mem_fn(&Axis::iterDim));
    llvm::erase_if(order,
                   [&](int64_t dim) { return 4 * extents[dim] <= unit.lanes; });
    if (order.empty())
      return;
    // Half of the readers are taken to need the usual order again.
    double turningBack =
        order.back() == usual.axes.back().iterDim()
            ? 0
            : copyCycles(target, denseAccess(extents, resultDims, order), usual,
                         elementTypeOf(generic.getResult(0).getType()),
                         extents) /
                  2;
    for (bool copiesAll : {false, true})
      consider(order.back(), order, copiesAll, turningBack);
  }

  /// The last dimensions of the largest input, as many as it takes to fill a
  /// good part of the lanes.
  Shape shortDimsOfLargestInput() const {
    Access largest;
    for (OpOperand *input : inputs)
      if (Access access = *Access::of(*input);
          productOf(blockShapeOf(access, extents)) >
          productOf(blockShapeOf(largest, extents)))
        largest = access;
    Shape lanes;
    for (const Axis &axis : llvm::reverse(largest.axes))
      if (axis.plain && axis.stride == productOf(pick(extents, lanes)) &&
          2 * axis.stride <= target.vector.lanes)
        lanes.insert(lanes.begin(), axis.iterDim());
    return lanes;
  }

  /// A small input that is reused many times, such as a depthwise filter, is
  /// always made contiguous along the lanes, and repeated if they are several
  /// dimensions.
  TimedForm candidateFor(OpOperand &input, ArrayRef<int64_t> lanes,
                         bool copiesAll) const {
    constexpr int64_t leastReuse = 64;
    TimedForm given = TimedForm::asGiven(input);
    const Access &access = given.form.access;
    if (llvm::none_of(lanes, [&](int64_t dim) { return access.uses(dim); }) ||
        (access.axes.size() == 1 && lanes.size() == 1))
      return given;
    bool isInPlace = true;
    int64_t stride = 1, repeats = 1;
    for (int64_t iterDim : llvm::reverse(lanes)) {
      const Axis *axis = access.plainAxisOf(iterDim);
      if (!axis && access.uses(iterDim))
        return given;
      isInPlace &= axis && axis->stride == stride;
      stride *= extents[iterDim];
      repeats *= axis ? 1 : extents[iterDim];
    }
    bool isSmall =
        productOf(blockShapeOf(access, extents)) * repeats * leastReuse <=
        productOf(extents);
    if (isInPlace || (!copiesAll && !isSmall))
      return given;
    return TimedForm::of(target, OperandForm::copied(access, extents, lanes),
                         getElementTypeOrSelf(input.get()));
  }

  void consider(ArrayRef<int64_t> lanes, ArrayRef<int64_t> innermost,
                bool copiesAll, double moreCycles = 0) {
    LayoutChoice choice = {{}, Shape(innermost)};
    VectorWork work = {.aluSlots = countOps(generic)};
    LayoutTime time = {.apart = moreCycles};
    for (OpOperand *input : inputs) {
      TimedForm candidate = candidateFor(*input, lanes, copiesAll);
      if (!candidate.isAsGiven)
        choice.forms.emplace_back(input, candidate.form);
      time = time + candidate.time;
      Access &access = candidate.form.access;
      loadWithGaps(target, access, getElementTypeOrSelf(input->get()));
      work.loads.push_back(asOneBlock(target, access, candidate.type, extents));
    }
    Access result = denseAccess(extents, resultDims, innermost);
    bool isOrdered = reducesInOrder(generic);
    for (Type type : generic.getResultTypes()) {
      work.stores.push_back(
          asOneBlock(target, result, elementTypeOf(type), extents));
      work.combiners.push_back(isOrdered || generic.getNumReductionLoops() == 0
                                   ? std::nullopt
                                   : std::optional(AluOp::Add));
    }
    if (isOrdered)
      work.orderedLoops = otherDimensions(resultDims, extents.size());
    time.vector += vectorCycles(target, extents, work);
    // The results may have to be turned back.
    if (copiesAll)
      time.apart +=
          roundTripCycles(target, byteSizeOf(generic.getResult(0))) / 2;
    if (time.cycles() < bestCycles) {
      best = choice;
      bestCycles = time.cycles();
    }
  }

  const Target &target;
  linalg::GenericOp generic;
  Shape extents, resultDims;
  SmallVector<OpOperand *> inputs;
  LayoutChoice best;
  double bestCycles = std::numeric_limits<double>::infinity();
};

} // namespace

LayoutChoice LayoutChoice::forLanes(linalg::GenericOp generic,
                                    ArrayRef<int64_t> innermost) {
  return LaneLayoutSearch(generic).run(innermost);
}

} // namespace tpuc

/// Each factor of a product has a few candidate forms, and the result a few
/// orders. Every combination is timed, and the fastest taken.
///
/// For a convolution with 3 channels and a 7 x 7 filter, the candidates
/// include:
///
///   [row, column, channel] as it lies    a depth of 7 x 3, seven times over
///   a copy with the filter's rows        a depth of 7 x 7 x 3
///     unfolded next to the channels
///   a view with all windows unfolded     the pixels stay in the array, and the
///                                        few filters stream through it

#include "compiler/analysis/BlockAxes.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/codegen/MatrixPlan.h"
#include "compiler/graph/LayoutChoice.h"
#include "compiler/graph/LayoutTimes.h"
#include "compiler/graph/Weights.h"

namespace tpuc {
namespace {

/// Whether the tensor is a weight or comes from weights in a few steps, so that
/// a copy of it will be made in the load entry.
bool comesFromWeights(Value base, int steps = 3) {
  if (auto generic = base.getDefiningOp<linalg::GenericOp>())
    return steps > 0 && llvm::all_of(usedInputsOf(generic), [&](OpOperand *in) {
             return comesFromWeights(View::of(in->get()).base, steps - 1);
           });
  return isWeight(base);
}

/// Where the readers of a row-major result want their lanes.
struct Preference {
  /// The stride of the channels, if they can fill the lanes and the result is
  /// read through windows or with a stride, now or a few steps later. Otherwise
  /// 0.
  int64_t channelStride = 0;
  /// Whether that reader is a product, to which the layout matters less.
  bool isForMxu = false;

  static Preference of(const Target &target, Value result, int steps = 4) {
    Preference found;
    forEachUse(result, [&](OpOperand &use) {
      if (found.channelStride == 0 && isa<linalg::GenericOp>(use.getOwner()))
        found = ofReader(target, use, steps);
    });
    return found;
  }

private:
  static Preference ofReader(const Target &target, OpOperand &use, int steps) {
    auto reader = cast<linalg::GenericOp>(use.getOwner());
    std::optional<Access> access = Access::of(use);
    if (!access || access->axes.empty())
      return {};
    bool isProduct = reader->hasAttr(attr::matrix);
    AffineMap resultMap = reader.getIndexingMapsArray().back();
    Preference channels = {.isForMxu = isProduct};
    for (const Axis &axis : access->axes)
      if (axis.plain &&
          (!isProduct || !resultMap.isFunctionOfDim(axis.iterDim())))
        channels.channelStride =
            2 * axis.size >= target.vector.lanes ? axis.stride : 0;
    if (!access->isPlain() || (isProduct && access->axes.back().stride > 1))
      return channels;
    if (steps == 0)
      return {};
    Value next = reader.getResult(0);
    if (isProduct)
      return of(target, next, steps - 1).channelStride > 0 ? channels
                                                           : Preference();
    return isElementwise(reader) &&
                   productOf(shapeOf(next)) == productOf(shapeOf(access->base))
               ? of(target, next, steps - 1)
               : Preference();
  }
};

class MxuLayoutSearch {
public:
  MxuLayoutSearch(linalg::GenericOp generic, const Contraction &contraction)
      : target(targetOf(generic)), generic(generic),
        extents(generic.getStaticLoopRanges()),
        resultDims(dimsOf(generic.getIndexingMapsArray().back())),
        operands{contraction.factors[0].operand,
                 contraction.factors[1].operand},
        given{*Access::of(*operands[0]), *Access::of(*operands[1])},
        preference(Preference::of(target, generic.getResult(0))) {}

  LayoutChoice run() const {
    SmallVector<TimedForm, 0> firsts = candidatesFor(0);
    SmallVector<TimedForm, 0> seconds = candidatesFor(1);
    LayoutChoice best;
    double bestCycles = std::numeric_limits<double>::infinity();
    for (const Shape &innermost : resultOrders()) {
      Access result = denseAccess(extents, resultDims, innermost);
      LayoutTime forReaders = {.apart = readersPenalty(result)};
      for (const TimedForm &first : firsts) {
        for (const TimedForm &second : seconds) {
          LayoutTime known = forReaders + first.time + second.time;
          if (known.cycles() >= bestCycles)
            continue;
          double cycles = (known + timeProduct(first, second, result)).cycles();
          if (cycles >= bestCycles)
            continue;
          bestCycles = cycles;
          best = {{}, innermost};
          for (auto [operand, chosen] :
               llvm::zip(operands, std::array{&first, &second}))
            if (!chosen->isAsGiven)
              best.forms.emplace_back(operand, chosen->form);
        }
      }
    }
    return best;
  }

private:
  bool isSummed(int64_t iterDim) const {
    return !llvm::is_contained(resultDims, iterDim);
  }
  bool isOnlyIn(size_t side, int64_t iterDim) const {
    return given[side].uses(iterDim) && !given[1 - side].uses(iterDim) &&
           !isSummed(iterDim);
  }
  static Shape withLast(Shape iterDims, int64_t last) {
    llvm::erase(iterDims, last);
    iterDims.push_back(last);
    return iterDims;
  }

  /// Any dimension of one factor alone can be the last. If it is too short for
  /// DMA, that factor's other dimensions come just before it.
  SmallVector<Shape> resultOrders() const {
    SmallVector<Shape> orders = {{}};
    for (int64_t last : llvm::reverse(resultDims)) {
      size_t side = isOnlyIn(0, last) ? 0 : 1;
      if (!isOnlyIn(side, last))
        continue;
      Shape &order = orders.emplace_back(Shape{last});
      for (int64_t iterDim : llvm::reverse(resultDims))
        if (iterDim != last && isOnlyIn(side, iterDim) &&
            4 * productOf(pick(extents, order)) < target.vector.lanes)
          order.insert(order.begin(), iterDim);
    }
    return orders;
  }

  /// The sets of windows that may be unfolded, each named by a summed
  /// dimension: none, all, and all but one, whose tap can still merge.
  SmallVector<Shape> unfoldingsOf(size_t side) const {
    Shape taps, windowDims;
    for (const Axis &axis : given[side].axes) {
      const auto *tap = llvm::find_if(
          axis.terms, [&](Axis::Term term) { return isSummed(term.iterDim); });
      if (!axis.plain && tap != axis.terms.end())
        taps.push_back(tap->iterDim);
      for (Axis::Term term : axis.terms)
        windowDims.push_back(term.iterDim);
    }
    SmallVector<Shape> sets = {{}};
    if (taps.empty() || !areDimensions(windowDims, extents.size()))
      return sets;
    for (size_t kept = 0; kept < taps.size() && taps.size() > 1; ++kept) {
      Shape &set = sets.emplace_back(taps);
      set.erase(set.begin() + kept);
    }
    sets.push_back(taps);
    return sets;
  }

  /// A copy ends in the summed dimensions, or in those that are its own.
  SmallVector<TimedForm, 0> candidatesFor(size_t side) const {
    SmallVector<TimedForm, 0> candidates = {
        TimedForm::asGiven(*operands[side])};
    bool isFilter = given[side].isPlain() && !given[1 - side].isPlain() &&
                    comesFromWeights(given[side].base);
    auto add = [&](OperandForm form) {
      candidates.push_back(TimedForm::of(
          target, form, getElementTypeOrSelf(operands[side]->get())));
      // A convolution's filters are small, so a copy at load costs next to
      // nothing. Other weights may be most of HBM.
      if (isFilter)
        candidates.back().time.apart = 1;
    };
    for (const Shape &unfolded : unfoldingsOf(side)) {
      OperandForm view =
          OperandForm::overlapping(given[side], extents, unfolded);
      if (!unfolded.empty())
        add(view);
      Shape summed, own;
      for (int64_t iterDim : allDims(extents.size())) {
        if (!view.access.plainAxisOf(iterDim))
          continue;
        if (isOnlyIn(side, iterDim))
          own.push_back(iterDim);
        else if (isSummed(iterDim))
          summed.push_back(iterDim);
      }
      for (int64_t last : llvm::reverse(summed))
        add(OperandForm::copied(given[side], extents, withLast(summed, last),
                                unfolded));
      for (int64_t last : llvm::reverse(own)) {
        Shape order = summed;
        llvm::append_range(order, withLast(own, last));
        add(OperandForm::copied(given[side], extents, order, unfolded));
      }
    }
    return candidates;
  }

  LayoutTime timeProduct(const TimedForm &first, const TimedForm &second,
                         Access result) const {
    std::array<Access, 2> factors = {first.form.access, second.form.access};
    orderAxesForMxu(factors[0], factors[1], result);
    // The result is most often narrowed to a factor's type before it moves.
    LayoutTime time = {.transfers =
                           transferCycles(target, result, first.type, extents)};
    SmallVector<StridedOperand, 3> blocks;
    for (auto [access, candidate] :
         llvm::zip(factors, std::array{&first, &second})) {
      blocks.push_back(asOneBlock(target, access, candidate->type, extents));
      if (!candidate->isFused)
        time.transfers +=
            transferCycles(target, access, candidate->type, extents);
    }
    blocks.push_back(asOneBlock(target, result, ElementType::F32, extents));
    time.matrix = real(
        MatrixPlan::choose(target, extents, blocks, precisionPassesOf(generic))
            .cycles);
    return time;
  }

  /// Whoever reads a transposed result may have to turn it back, and windows
  /// are much slower along the lanes.
  double readersPenalty(const Access &result) const {
    if (result.axes.empty())
      return 0;
    Access logical = denseAccess(extents, resultDims);
    int64_t stride = logical.plainAxisOf(result.axes.back().iterDim())->stride;
    double copy =
        roundTripCycles(target, 4 * productOf(pick(extents, resultDims)));
    if (preference.channelStride > 0 && preference.isForMxu)
      return stride == preference.channelStride ? 0 : copy / 2;
    if (preference.channelStride > 0)
      return stride == preference.channelStride ? 0 : 2 * copy;
    // A short last axis leaves most of its readers' lanes empty.
    if (stride == 1 && 8 * result.axes.back().size <= target.vector.lanes)
      return copy - roundTripCycles(target, 0);
    if (stride == 1)
      return 0;
    // A plain product's result is often reshaped, which then takes a pass of
    // its own. That of a convolution is turned back by its epilogue, mostly
    // while the MXUs work.
    if (given[0].isPlain() && given[1].isPlain())
      return copy / 2;
    return copyCycles(target, result, logical, ElementType::F32, extents) / 4;
  }

  const Target &target;
  linalg::GenericOp generic;
  Shape extents, resultDims;
  std::array<OpOperand *, 2> operands;
  std::array<Access, 2> given;
  Preference preference;
};

} // namespace

LayoutChoice LayoutChoice::forMxu(linalg::GenericOp generic,
                                  const Contraction &contraction) {
  return MxuLayoutSearch(generic, contraction).run();
}

} // namespace tpuc

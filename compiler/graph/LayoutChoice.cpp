/// Each operand has a few candidate forms, and the result a few orders. Every
/// combination is timed as if the whole tensors were one block, by the plans
/// that code generation will use.
///
/// For a convolution with 3 channels and a 7 x 7 filter, the candidates
/// include:
///
///   [row, column, channel] as it lies    a depth of 7 x 3, seven times over
///   a copy with the filter's rows        a depth of 7 x 7 x 3
///     unfolded next to the channels
///   a view with all windows unfolded     the pixels stay in the array, and the
///                                        few filters stream through it

#include "compiler/graph/LayoutChoice.h"

#include "compiler/analysis/BlockAxes.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/codegen/MatrixPlan.h"
#include "compiler/codegen/VectorPlan.h"

namespace tpuc {
namespace {

double real(int64_t count) { return static_cast<double>(count); }

Shape allDims(size_t count) {
  return llvm::to_vector<6>(llvm::seq(static_cast<int64_t>(count)));
}

StridedOperand asOneBlock(const Target &target, const Access &access,
                          ElementType type, ArrayRef<int64_t> extents) {
  return {type, stridesInBlock(target, access, byteSizeOf(type), extents,
                               allDims(extents.size()))};
}

/// A dense tensor over `iterDims`, of which `innermost` come last.
Access denseAccess(ArrayRef<int64_t> extents, Shape iterDims,
                   ArrayRef<int64_t> innermost = {}) {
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

Shape dimsOf(AffineMap map) {
  return llvm::map_to_vector<6>(
      llvm::seq(map.getNumResults()),
      [&](unsigned dim) -> int64_t { return map.getDimPosition(dim); });
}

/// The time to move a block between HBM and VMEM, at HBM's rate or at that of
/// DMA's runs.
double transferCycles(const Target &target, const Access &access,
                      ElementType type, ArrayRef<int64_t> extents) {
  Shape shape = blockShapeOf(access, extents);
  int64_t elements = productOf(shape), run = 1;
  for (auto [axis, size] : llvm::reverse(llvm::zip(access.axes, shape))) {
    if (axis.stride != run)
      break;
    run *= size;
  }
  return std::max(real(byteSizeOf(type, elements)) / target.hbmBytesPerCycle(),
                  real(elements) / real(run * target.dma.runsPerCycle));
}

double vectorCycles(const Target &target, ArrayRef<int64_t> extents,
                    const VectorWork &work) {
  if (std::optional<VectorPlan> plan =
          VectorPlan::choose(target, extents, work))
    return real(plan->cost.issueCycles);
  // With too many loops, blocks will be small, and registers mostly empty.
  return real(productOf(extents)) / real(target.vector.lanes);
}

/// The time of the units that can work side by side, and of separate kernels.
struct Time {
  double matrix = 0, vector = 0, transfers = 0, apart = 0;

  Time operator+(const Time &other) const {
    return {matrix + other.matrix, vector + other.vector,
            transfers + other.transfers, apart + other.apart};
  }
  /// The units never overlap perfectly, so the less busy ones count too.
  double cycles() const {
    return apart + std::lerp(std::max({matrix, vector, transfers}),
                             matrix + vector + transfers, 0.25);
  }
};

double roundTripCycles(const Target &target, int64_t bytes) {
  return 2 * (real(bytes) / target.hbmBytesPerCycle() +
              target.cyclesOfNs(target.hbm.latencyNs));
}

struct Candidate {
  OperandForm form;
  ElementType type;
  Time time;
  bool isAsGiven = false;
  /// Whether the copy is expected to share its reader's kernel, as one that
  /// unfolds all windows does. Its result then never moves.
  bool isFused = false;

  static Candidate of(const Target &target, OperandForm form, Type element) {
    Candidate candidate = {std::move(form), elementTypeOf(element)};
    if (!candidate.form.copy)
      return candidate;
    auto [extents, source] = *candidate.form.copy;
    source.sortAxes();
    loadWithGaps(target, source, element);
    ElementType type = candidate.type;
    Access dest = denseAccess(extents, allDims(extents.size()));
    Time time = {.vector =
                     vectorCycles(target, extents,
                                  {{asOneBlock(target, source, type, extents)},
                                   {asOneBlock(target, dest, type, extents)},
                                   {std::nullopt}}),
                 .transfers = transferCycles(target, source, type, extents)};
    candidate.isFused = candidate.form.access.isPlain() &&
                        llvm::any_of(source.axes, [](const Axis &axis) {
                          return axis.terms.size() > 1;
                        });
    if (candidate.isFused) {
      // The vector unit has the product's epilogue to do as well.
      time.vector *= 1.5;
      candidate.time = time;
      return candidate;
    }
    time.transfers += transferCycles(target, dest, type, extents);
    candidate.time.apart =
        std::max(time.vector, time.transfers) + roundTripCycles(target, 0);
    return candidate;
  }

  static Candidate asGiven(OpOperand &operand) {
    return {{*Access::of(operand)},
            elementTypeOf(operand.get().getType()),
            {},
            /*isAsGiven=*/true};
  }
};

/// Whether the tensor is a weight or comes from weights in a few steps, so that
/// a copy of it will be made in the load entry.
bool comesFromWeights(Value base, int steps = 3) {
  if (auto argument = dyn_cast<BlockArgument>(base)) {
    auto graph = cast<func::FuncOp>(argument.getOwner()->getParentOp());
    return graph.getArgAttr(argument.getArgNumber(), attr::weight) != nullptr;
  }
  if (auto generic = base.getDefiningOp<linalg::GenericOp>())
    return steps > 0 && llvm::all_of(usedInputsOf(generic), [&](OpOperand *in) {
             return comesFromWeights(View::of(in->get()).base, steps - 1);
           });
  return isa<arith::ConstantOp>(base.getDefiningOp());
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
    SmallVector<Candidate, 0> firsts = candidatesFor(0);
    SmallVector<Candidate, 0> seconds = candidatesFor(1);
    LayoutChoice best;
    double bestCycles = std::numeric_limits<double>::infinity();
    for (const Shape &innermost : resultOrders()) {
      Access result = denseAccess(extents, resultDims, innermost);
      Time forReaders = {.apart = readersPenalty(result)};
      for (const Candidate &first : firsts) {
        for (const Candidate &second : seconds) {
          Time known = forReaders + first.time + second.time;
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
  SmallVector<Candidate, 0> candidatesFor(size_t side) const {
    SmallVector<Candidate, 0> candidates = {
        Candidate::asGiven(*operands[side])};
    bool isFilter = given[side].isPlain() && !given[1 - side].isPlain() &&
                    comesFromWeights(given[side].base);
    auto add = [&](OperandForm form) {
      candidates.push_back(Candidate::of(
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

  Time timeProduct(const Candidate &first, const Candidate &second,
                   Access result) const {
    std::array<Access, 2> factors = {first.form.access, second.form.access};
    orderAxesForMxu(factors[0], factors[1], result);
    // The result is most often narrowed to a factor's type before it moves.
    Time time = {.transfers =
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
            .cycles /
        target.cores);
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
    bool isConvolution = !given[0].isPlain() || !given[1].isPlain();
    return stride == 1 ? 0 : isConvolution ? copy / 16 : copy / 2;
  }

  const Target &target;
  linalg::GenericOp generic;
  Shape extents, resultDims;
  std::array<OpOperand *, 2> operands;
  std::array<Access, 2> given;
  Preference preference;
};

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
          4 * axis.stride <= target.vector.lanes)
        lanes.insert(lanes.begin(), axis.iterDim());
    return lanes;
  }

  /// A small input that is reused many times, such as a depthwise filter, is
  /// always made contiguous along the lanes, and repeated if they are several
  /// dimensions.
  Candidate candidateFor(OpOperand &input, ArrayRef<int64_t> lanes,
                         bool copiesAll) const {
    constexpr int64_t leastReuse = 64;
    Candidate given = Candidate::asGiven(input);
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
    return Candidate::of(target, OperandForm::copied(access, extents, lanes),
                         getElementTypeOrSelf(input.get()));
  }

  void consider(ArrayRef<int64_t> lanes, ArrayRef<int64_t> innermost,
                bool copiesAll) {
    LayoutChoice choice = {{}, Shape(innermost)};
    VectorWork work = {.aluSlots = countOps(generic)};
    Time time;
    for (OpOperand *input : inputs) {
      Candidate candidate = candidateFor(*input, lanes, copiesAll);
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

LayoutChoice LayoutChoice::forMxu(linalg::GenericOp generic,
                                  const Contraction &contraction) {
  return MxuLayoutSearch(generic, contraction).run();
}

LayoutChoice LayoutChoice::forLanes(linalg::GenericOp generic,
                                    ArrayRef<int64_t> innermost) {
  return LaneLayoutSearch(generic).run(innermost);
}

} // namespace tpuc

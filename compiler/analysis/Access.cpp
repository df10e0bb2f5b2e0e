#include "compiler/analysis/Access.h"

#include "compiler/ir/Kernel.h"

namespace tpuc {

static bool accumulate(AffineExpr index, int64_t scale, LinearIndex &sum) {
  if (auto constant = dyn_cast<AffineConstantExpr>(index)) {
    sum.constant += scale * constant.getValue();
    return true;
  }
  if (auto iterDim = dyn_cast<AffineDimExpr>(index)) {
    sum.coefficients[iterDim.getPosition()] += scale;
    return true;
  }
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (index.getKind() == AffineExprKind::Add)
    return accumulate(binary.getLHS(), scale, sum) &&
           accumulate(binary.getRHS(), scale, sum);
  if (index.getKind() != AffineExprKind::Mul)
    return false;
  auto factor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  return factor && accumulate(binary.getLHS(), scale * factor.getValue(), sum);
}

std::optional<LinearIndex> LinearIndex::of(AffineExpr index, size_t dimCount) {
  LinearIndex sum = {0, Shape(dimCount)};
  return accumulate(index, 1, sum) ? std::optional(sum) : std::nullopt;
}

int64_t Axis::span(ArrayRef<int64_t> blocks) const {
  int64_t last = 0;
  for (Term term : terms)
    last += std::abs(term.coefficient) * (blocks[term.iterDim] - 1);
  return last + 1 + halo;
}

int64_t Axis::reachBack(ArrayRef<int64_t> blocks) const {
  int64_t before = 0;
  for (Term term : terms)
    before +=
        std::max<int64_t>(-term.coefficient, 0) * (blocks[term.iterDim] - 1);
  return before;
}

std::optional<Access> Access::of(OpOperand &operand) {
  auto generic = cast<linalg::GenericOp>(operand.getOwner());
  auto pad = operand.get().getDefiningOp<tensor::PadOp>();
  return of(View::of(pad ? pad.getSource() : operand.get()),
            generic.getMatchingIndexingMap(&operand),
            generic.getStaticLoopRanges(), pad);
}

std::optional<Access> Access::of(const View &view, AffineMap map,
                                 ArrayRef<int64_t> extents, tensor::PadOp pad) {
  Access access = {view.base, view.layout.offset};
  Shape dimStrides(extents.size());
  for (auto [dim, expression] : llvm::enumerate(map.getResults())) {
    std::optional<LinearIndex> index =
        LinearIndex::of(expression, extents.size());
    if (!index)
      return std::nullopt;
    Axis axis = {view.layout.strides[dim], view.layout.shape[dim],
                 index->constant - (pad ? pad.getStaticLow()[dim] : 0)};
    axis.plain = false;
    int64_t least = axis.start, most = axis.start;
    for (auto [iterDim, coefficient] : llvm::enumerate(index->coefficients)) {
      if (coefficient == 0 || extents[iterDim] == 1)
        continue;
      axis.terms.push_back({static_cast<int64_t>(iterDim), coefficient});
      (coefficient < 0 ? least : most) += coefficient * (extents[iterDim] - 1);
    }

    bool ascends = least == axis.start;
    if (least < 0 || most >= axis.size) {
      if (!pad || !ascends ||
          !matchPattern(pad.getConstantPaddingValue(),
                        m_Constant(&access.padding)))
        return std::nullopt;
      access.axes.push_back(axis);
    } else if (axis.terms.size() > 1 && ascends && axis.stride != 0) {
      access.axes.push_back(axis);
    } else {
      access.offset += axis.start * axis.stride;
      for (Axis::Term term : axis.terms)
        dimStrides[term.iterDim] += term.coefficient * axis.stride;
    }
  }
  for (auto [iterDim, stride] : llvm::enumerate(dimStrides))
    if (stride != 0)
      access.axes.push_back(
          {stride, extents[iterDim], 0, {{static_cast<int64_t>(iterDim), 1}}});
  access.sortAxes();
  return access;
}

void Access::sortAxes() {
  // A window on one element has no meaningful stride, and goes outermost.
  auto rank = [](const Axis &axis) {
    return axis.size == 1 || axis.stride == 0 ? INT64_MAX
                                              : std::abs(axis.stride);
  };
  // Of two overlapping axes with one stride, the longer goes inside.
  llvm::stable_sort(axes, [&](const Axis &a, const Axis &b) {
    return std::pair(rank(a), b.size) > std::pair(rank(b), a.size);
  });
}

bool Access::isPlain() const {
  return llvm::all_of(axes, [](const Axis &axis) { return axis.plain; });
}

static bool runsAlong(const Axis &axis, int64_t iterDim) {
  return llvm::any_of(axis.terms,
                      [&](Axis::Term term) { return term.iterDim == iterDim; });
}

bool Access::uses(int64_t iterDim) const {
  return llvm::any_of(axes,
                      [&](const Axis &a) { return runsAlong(a, iterDim); });
}

const Axis *Access::plainAxisOf(int64_t iterDim) const {
  const Axis *found = nullptr;
  for (const Axis &axis : axes) {
    if (!runsAlong(axis, iterDim))
      continue;
    if (found || !axis.plain)
      return nullptr;
    found = &axis;
  }
  return found;
}

StridedLayout Access::layoutOver(ArrayRef<int64_t> extents) const {
  StridedLayout layout = {offset, Shape(extents), Shape(extents.size())};
  for (const Axis &axis : axes) {
    layout.offset += axis.start * axis.stride;
    for (Axis::Term term : axis.terms)
      layout.strides[term.iterDim] += term.coefficient * axis.stride;
  }
  return layout;
}

Value createViewForCopy(OpBuilder &builder, linalg::GenericOp generic) {
  Operation *yield = generic.getBody()->getTerminator();
  auto copied = dyn_cast<BlockArgument>(yield->getOperand(0));
  AffineMap resultMap = generic.getIndexingMapsArray().back();
  if (!copied || generic.getNumResults() != 1 || !resultMap.isPermutation())
    return {};
  std::optional<Access> access =
      Access::of(*generic.getMatchingOpOperand(copied));
  if (!access || access->padding)
    return {};
  StridedLayout layout = access->layoutOver(generic.getStaticLoopRanges());
  for (Shape *list : {&layout.shape, &layout.strides})
    *list = Shape(applyPermutationMap<int64_t>(resultMap, *list));
  return createView(builder, generic.getLoc(), access->base, layout);
}

bool isUsed(linalg::GenericOp generic, OpOperand &operand) {
  return !generic.getMatchingBlockArgument(&operand).use_empty();
}

SmallVector<OpOperand *> usedInputsOf(linalg::GenericOp generic) {
  return llvm::filter_to_vector(
      generic.getDpsInputOperands(),
      [&](OpOperand *in) { return isUsed(generic, *in); });
}

int64_t countOps(linalg::GenericOp generic) {
  return llvm::count_if(generic.getBody()->without_terminator(),
                        [](Operation &op) {
                          return !isa<arith::ConstantOp, kernel::CheckedOp>(op);
                        });
}

bool onlyWidens(linalg::GenericOp generic) {
  SmallVector<OpOperand *> inputs = usedInputsOf(generic);
  return inputs.size() == 1 && countOps(generic) == 1 &&
         generic.getNumReductionLoops() == 0 &&
         infoOf(elementTypeOf(inputs[0]->get().getType())).bits <
             infoOf(elementTypeOf(generic.getResult(0).getType())).bits;
}

bool isElementwise(linalg::GenericOp generic) {
  return generic.getNumResults() == 1 &&
         generic.getIndexingMapsArray().back().isPermutation() &&
         !isUsed(generic, *generic.getDpsInitOperand(0)) && isRegular(generic);
}

std::optional<StridedLayout> layoutThroughResult(const StridedLayout &read,
                                                 linalg::GenericOp producer,
                                                 StridedLayout overDims) {
  overDims.shape = Shape(shapeOf(producer.getResult(0)));
  overDims.strides = Shape(applyPermutationMap<int64_t>(
      producer.getIndexingMapsArray().back(), overDims.strides));
  return read.over(overDims);
}

std::optional<View> viewThroughResult(const StridedLayout &read,
                                      OpOperand &input) {
  auto producer = cast<linalg::GenericOp>(input.getOwner());
  std::optional<Access> source = Access::of(input);
  if (!source || source->padding)
    return std::nullopt;
  std::optional<StridedLayout> layout = layoutThroughResult(
      read, producer, source->layoutOver(producer.getStaticLoopRanges()));
  return layout ? std::optional(View{source->base, *layout}) : std::nullopt;
}

bool hasRegularResults(linalg::LinalgOp op) {
  SmallVector<llvm::SmallBitVector> absentDims;
  for (OpOperand &init : op.getDpsInitsMutable()) {
    AffineMap map = op.getMatchingIndexingMap(&init);
    if (!map.isProjectedPermutation())
      return false;
    absentDims.push_back(getUnusedDimsBitVector(map));
  }
  return llvm::all_equal(absentDims);
}

bool isRegular(linalg::GenericOp generic) {
  return hasRegularResults(generic) &&
         llvm::all_of(generic->getOpOperands(),
                      [&](OpOperand &operand) {
                        return !isUsed(generic, operand) || Access::of(operand);
                      }) &&
         !generic
              .walk([](tensor::ExtractOp) { return WalkResult::interrupt(); })
              .wasInterrupted();
}

} // namespace tpuc

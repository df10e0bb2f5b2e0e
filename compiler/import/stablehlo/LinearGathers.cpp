/// StableHLO has no op for overlapping windows or for a diagonal, so front ends
/// gather them by indices such as `hop * frame + sample`. If each index is a
/// linear function of its position, the gather is a copy with strides, which
/// later becomes a view.

#include "compiler/analysis/Access.h"
#include "compiler/import/stablehlo/ScanForms.h"
#include "compiler/import/stablehlo/StablehloLowering.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {
namespace {

using namespace stablehlo;

/// Follows an element of a tensor of integers back to iotas and constants.
/// Positions and elements are functions of the indices of the gather's result.
class LinearElements {
public:
  using Position = SmallVector<LinearIndex, 4>;
  using Element = std::optional<LinearIndex>;

  explicit LinearElements(ArrayRef<int64_t> extents) : extents(extents) {}

  LinearIndex constant(int64_t value) const {
    return {value, Shape(extents.size())};
  }
  LinearIndex along(int64_t iterDim) const {
    LinearIndex index = constant(0);
    index.coefficients[iterDim] = extents[iterDim] > 1 ? 1 : 0;
    return index;
  }
  static LinearIndex added(LinearIndex sum, const LinearIndex &term,
                           int64_t factor = 1) {
    sum.constant += factor * term.constant;
    for (auto [coefficient, other] :
         llvm::zip(sum.coefficients, term.coefficients))
      coefficient += factor * other;
    return sum;
  }
  bool isWithin(const LinearIndex &index, int64_t least, int64_t most) const {
    auto [low, high] = boundsOf(index);
    return low >= least && high <= most;
  }

  /// Fails unless the element fits both its type and 32 bits. Nothing then
  /// wraps around, either in the program or here.
  Element of(Value tensor, const Position &position) {
    auto type = dyn_cast<IntegerType>(getElementTypeOrSelf(tensor));
    Element element = type && ++visits <= mostVisits ? compute(tensor, position)
                                                     : std::nullopt;
    if (!element)
      return element;
    int64_t most = llvm::maxIntN(std::min(type.getWidth(), 32U));
    return isWithin(*element, type.isUnsigned() ? 0 : -most, most)
               ? element
               : std::nullopt;
  }

private:
  static constexpr int64_t mostVisits = 256;

  std::pair<int64_t, int64_t> boundsOf(const LinearIndex &index) const {
    int64_t least = index.constant, most = index.constant;
    for (auto [coefficient, extent] : llvm::zip(index.coefficients, extents))
      (coefficient < 0 ? least : most) += coefficient * (extent - 1);
    return {least, most};
  }
  bool isConstant(const LinearIndex &index) const {
    return isWithin(index, index.constant, index.constant);
  }

  Element compute(Value tensor, Position position) {
    Operation *op = tensor.getDefiningOp();
    if (auto splat = dyn_cast_or_null<IntegerAttr>(findStablehloSplat(tensor)))
      return constant(splat.getValue().getSExtValue());
    if (auto iota = dyn_cast_or_null<IotaOp>(op))
      return position[iota.getIotaDimension()];
    if (isa_and_nonnull<ConvertOp>(op))
      return of(op->getOperand(0), position);
    if (isa_and_nonnull<AddOp, SubtractOp, MultiplyOp>(op))
      return computeArithmetic(op, position);
    if (auto select = dyn_cast_or_null<SelectOp>(op)) {
      std::optional<bool> isLess = decideLess(select->getOperand(0), position);
      return isLess ? of(select->getOperand(*isLess ? 1 : 2), position)
                    : std::nullopt;
    }
    if (auto broadcast = dyn_cast_or_null<BroadcastInDimOp>(op)) {
      Position inner;
      for (auto [extent, dim] : llvm::zip(shapeOf(broadcast.getOperand()),
                                          broadcast.getBroadcastDimensions()))
        inner.push_back(extent == 1 ? constant(0) : position[dim]);
      return of(broadcast.getOperand(), inner);
    }
    if (auto reshape = dyn_cast_or_null<ReshapeOp>(op))
      return computeReshape(reshape, position);
    if (auto concatenate = dyn_cast_or_null<ConcatenateOp>(op)) {
      LinearIndex &index = position[concatenate.getDimension()];
      for (Value part : concatenate.getInputs()) {
        int64_t length = shapeOf(part)[concatenate.getDimension()];
        if (isWithin(index, 0, length - 1))
          return of(part, position);
        index.constant -= length;
      }
    }
    return std::nullopt;
  }

  Element computeArithmetic(Operation *op, const Position &position) {
    Element a = of(op->getOperand(0), position),
            b = of(op->getOperand(1), position);
    if (!a || !b)
      return std::nullopt;
    if (!isa<MultiplyOp>(op))
      return added(*a, *b, isa<AddOp>(op) ? 1 : -1);
    if (isConstant(*a))
      std::swap(a, b);
    return isConstant(*b) ? Element(added(constant(0), *a, b->constant))
                          : std::nullopt;
  }

  /// Only for a reshape that adds or drops dimensions of extent 1.
  Element computeReshape(ReshapeOp reshape, const Position &position) {
    auto isLong = [](int64_t extent) { return extent != 1; };
    ArrayRef<int64_t> before = shapeOf(reshape.getOperand()),
                      after = shapeOf(reshape);
    if (!llvm::equal(llvm::make_filter_range(before, isLong),
                     llvm::make_filter_range(after, isLong)))
      return std::nullopt;
    Position inner;
    const int64_t *next = after.begin();
    for (int64_t extent : before) {
      next = std::find_if(next, after.end(), isLong);
      inner.push_back(isLong(extent) ? position[next++ - after.begin()]
                                     : constant(0));
    }
    return of(reshape.getOperand(), inner);
  }

  /// Decides a test for "less than" that has one outcome everywhere, such as
  /// that by which front ends count negative indices from the end.
  std::optional<bool> decideLess(Value condition, const Position &position) {
    auto compare = condition.getDefiningOp<CompareOp>();
    if (!compare || compare.getComparisonDirection().getValue() != "LT")
      return std::nullopt;
    Element a = of(compare->getOperand(0), position),
            b = of(compare->getOperand(1), position);
    if (!a || !b)
      return std::nullopt;
    auto [least, most] = boundsOf(added(*a, *b, -1));
    return most < 0 || least >= 0 ? std::optional(most < 0) : std::nullopt;
  }

  ArrayRef<int64_t> extents;
  int64_t visits = 0;
};

} // namespace

Value StablehloLowering::asStridedCopy(GatherOp gather) {
  if (!Schedule::of(op).rewritesIndexing || isInCustomKernel(op) ||
      productOf(resultShape()) > INT32_MAX)
    return {};
  Indexing numbers = Indexing::of(op);
  ArrayRef<int64_t> shape = shapeOf(gather.getOperand());
  LinearElements elements(resultShape());
  LinearElements::Position inIndices,
      inOperand(shape.size(), elements.constant(0));
  for (int64_t dim : otherDimensions(numbers.windowDims, resultShape().size()))
    inIndices.push_back(elements.along(dim));
  inIndices.insert(inIndices.begin() + numbers.vectorDim, elements.constant(0));
  for (auto [dim, indexDim] :
       llvm::zip(numbers.batchingDims, numbers.indexBatchingDims))
    inOperand[dim] = inIndices[indexDim];
  for (auto [dim, windowDim] :
       llvm::zip(otherDimensions(numbers.droppedDims(), shape.size()),
                 numbers.windowDims))
    inOperand[dim] = elements.along(windowDim);
  for (int64_t dim : numbers.indexedDims) {
    LinearElements::Element start =
        elements.of(gather.getStartIndices(), inIndices);
    if (!start ||
        !elements.isWithin(
            *start, 0,
            shape[dim] - std::max<int64_t>(gather.getSliceSizes()[dim], 1)))
      return {};
    inOperand[dim] = LinearElements::added(inOperand[dim], *start);
    ++inIndices[numbers.vectorDim].constant;
  }
  auto indices = llvm::map_to_vector(inOperand, [&](const LinearIndex &index) {
    AffineExpr sum = builder.getAffineConstantExpr(index.constant);
    for (auto [iterDim, coefficient] : llvm::enumerate(index.coefficients))
      sum = sum + builder.getAffineDimExpr(iterDim) * coefficient;
    return sum;
  });
  // Linalg wants a dimension that one loop alone indexes to have its extent.
  Shape reached(shape);
  for (auto [extent, index] : llvm::zip(reached, indices))
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      extent = resultShape()[loop.getPosition()];
  return copyThrough(sliced(operand(gather.getOperand()), Shape(shape.size()),
                            reached, Shape(shape.size(), 1)),
                     resultShape(), indices);
}

} // namespace tpuc

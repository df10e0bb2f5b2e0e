/// Sorts and top-k, by sorting networks, whose time does not depend on the
/// values. kernel.sort takes what fits into VMEM. Longer rows are cut into
/// runs, and elementwise ops on views order those among each other.

#include "compiler/import/stablehlo/ElementRegions.h"
#include "compiler/import/stablehlo/ScanForms.h"
#include "compiler/import/stablehlo/SortRanks.h"
#include "compiler/import/stablehlo/StablehloLowering.h"
#include "compiler/ir/Kernel.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
namespace {

using Results = StablehloLowering::Results;
using Values = SmallVector<Value>;

constexpr int64_t paddingPosition = kernel::SortOp::paddingPosition;

/// Whether `b` must come before `a`, or after it if the order is `reversed`.
/// The last value of each is its original position, which breaks ties. Padding
/// comes last either way.
Value isOutOfOrder(
    const Scalars &s, ValueRange a, ValueRange b, bool reversed,
    function_ref<Value(const Scalars &, ValueRange, ValueRange)> precedes) {
  Value before = precedes(s, b.drop_back(), a.drop_back());
  Value after = precedes(s, a.drop_back(), b.drop_back());
  Value wasBefore = s.less(b.back(), a.back());
  Value swaps = s.select(s.differs(before, after), before, wasBefore);
  return s.select(s.equals(s.max(a.back(), b.back()), paddingPosition),
                  wasBefore, s.make<arith::XOrIOp>(swaps, s.boolean(reversed)));
}

/// Sorts the rows of some matrices together.
class RowSorter {
public:
  RowSorter(OpBuilder &builder, Location location, Values tensors,
            Region &comparator, SortRanks &ranks)
      : builder(builder), location(location), tensors(std::move(tensors)),
        comparator(comparator), ranks(ranks),
        rows(shapeOf(this->tensors[0])[0]) {}

  /// Returns at least the first `kept` elements of each row, and their
  /// positions. kernel.sort can take runs of up to `longestRun` elements.
  Values run(int64_t kept, int64_t longestRun) {
    while (length() > longestRun && 4 * kept <= longestRun)
      sortRuns(ceilDiv(length(), ceilDiv(length(), longestRun)), kept);
    if (length() <= longestRun && longestRun > 1) {
      sortRuns(length(), kept);
      return tensors;
    }
    // Batcher's bitonic network, on a power of two of sorted runs.
    auto runs =
        static_cast<int64_t>(llvm::PowerOf2Ceil(ceilDiv(length(), longestRun)));
    int64_t run = ceilDiv(length(), runs);
    padTo(runs * run);
    for (int64_t merged = 1; merged <= runs; merged *= 2) {
      for (int64_t gap = merged / 2; gap > 0; gap /= 2)
        exchange(gap * run, /*mirrored=*/2 * gap == merged);
      if (run > 1)
        sortRuns(run, run);
    }
    return tensors;
  }

private:
  int64_t length() const { return shapeOf(tensors[0])[1]; }
  bool hasPositions() const {
    return 2 * tensors.size() == comparator.getNumArguments();
  }

  void sortRuns(int64_t run, int64_t kept) {
    SmallVector<Type> types;
    for (BlockArgument element :
         comparator.getArguments().take_front(comparator.getNumArguments() / 2))
      types.push_back(RankedTensorType::get(
          {rows, ceilDiv(length(), run) * kept}, element.getType()));
    auto sort = kernel::SortOp::create(builder, location, types, tensors,
                                       hasPositions(), run, kept);
    IRMapping mapping;
    comparator.cloneInto(&sort.getComparator(), mapping);
    ranks.rank.cloneInto(&sort.getRank(), mapping);
    ranks.unrank.cloneInto(&sort.getUnrank(), mapping);
    tensors = sort.getResults();
  }

  static Value indexOf(const Scalars &s, int64_t iterDim) {
    return s.make<arith::IndexCastOp>(s.builder.getI32Type(),
                                      s.make<linalg::IndexOp>(iterDim));
  }

  void padTo(int64_t width) {
    tensors.push_back(createMap(builder, location, {rows, length()},
                                builder.getI32Type(), {},
                                [&](OpBuilder &inner, ValueRange) {
                                  return indexOf(Scalars(inner, location), 1);
                                }));
    int64_t added = width - length();
    if (added == 0)
      return;
    for (Value &tensor : tensors)
      tensor =
          createPad(builder, location, tensor, {0, 0}, {0, added},
                    &tensor == &tensors.back()
                        ? builder.getI32IntegerAttr(paddingPosition)
                        : builder.getZeroAttr(getElementTypeOrSelf(tensor)));
  }

  /// Orders the pairs that lie `gap` apart or, if they are `mirrored`, equally
  /// far from the middle of 2 * `gap` elements.
  void exchange(int64_t gap, bool mirrored) {
    Shape extents = {rows, length() / (2 * gap), 2, gap};
    SmallVector<ReassociationIndices> split = {{0}, {1, 2, 3}};
    GenericBuilder generic(builder, location, extents);
    std::array<SmallVector<size_t>, 2> sides;
    for (Value tensor : tensors) {
      Value paired = tensor::ExpandShapeOp::create(
          builder, location, cast<ShapedType>(tensor.getType()).clone(extents),
          tensor, split);
      for (int side : {0, 1}) {
        SmallVector<AffineExpr> indices(generic.identity().getResults());
        indices[2] = builder.getAffineConstantExpr(side);
        if (mirrored && side == 1)
          indices[3] = gap - 1 - indices[3];
        sides[side].push_back(generic.addInput(paired, generic.mapOf(indices)));
      }
      generic.addFreshOutput(getElementTypeOrSelf(tensor), generic.identity());
    }
    auto body = [&](OpBuilder &inner, ValueRange inputs, ValueRange) {
      Scalars s(inner, location);
      auto a = pick(inputs, sides[0]), b = pick(inputs, sides[1]);
      Value swaps =
          inlineRegion(inner, comparator,
                       llvm::to_vector_of<Value>(llvm::concat<Value>(a, b)))[0];
      Value takesFirst = s.differs(swaps, s.equals(indexOf(s, 2), 0));
      Values chosen;
      for (auto [first, second] : llvm::zip(a, b))
        chosen.push_back(s.select(takesFirst, first, second));
      return chosen;
    };
    tensors = generic.build(body).getResults();
    for (Value &tensor : tensors)
      tensor =
          tensor::CollapseShapeOp::create(builder, location, tensor, split);
  }

  OpBuilder &builder;
  Location location;
  Values tensors; ///< After the first step, they end with the positions.
  Region &comparator;
  SortRanks &ranks;
  int64_t rows;
};

/// The part of a sort's results that is read, if slices are all that read them.
/// Reversals, conversions and negations may stand in between.
class SlicedResults {
public:
  SlicedResults(stablehlo::SortOp sort, int64_t dim)
      : dim(dim), rank(shapeOf(sort.getOperand(0)).size()),
        length(shapeOf(sort.getOperand(0))[dim]), first(length) {
    if (!llvm::all_of(sort.getResults(),
                      [&](Value result) { return follow(result, false); }) ||
        slices.empty())
      std::tie(first, end) = std::pair(0, length);
  }

  bool isAtEnd() const { return length - first < end; }
  /// How many elements must be kept, from the start or from the end.
  int64_t count() const { return std::min(end, length - first); }

  /// Makes the readers expect only those.
  void shorten() const {
    if (count() == length)
      return;
    for (Value tensor : tensors) {
      Shape shape(shapeOf(tensor));
      shape[dim] = count();
      tensor.setType(cast<ShapedType>(tensor.getType()).clone(shape));
    }
    for (auto [slice, isReversed] : slices) {
      int64_t dropped = isAtEnd() != isReversed ? length - count() : 0;
      Shape starts(slice.getStartIndices()), limits(slice.getLimitIndices());
      starts[dim] -= dropped;
      limits[dim] -= dropped;
      slice.setStartIndices(starts);
      slice.setLimitIndices(limits);
    }
  }

private:
  bool follow(Value tensor, bool isReversed) {
    tensors.push_back(tensor);
    auto type = dyn_cast<RankedTensorType>(tensor.getType());
    return type && type.getShape().size() == rank &&
           llvm::all_of(tensor.getUsers(), [&](Operation *user) {
             if (auto slice = dyn_cast<stablehlo::SliceOp>(user))
               return add(slice, isReversed);
             if (auto reverse = dyn_cast<stablehlo::ReverseOp>(user))
               return follow(reverse,
                             isReversed != llvm::is_contained(
                                               reverse.getDimensions(), dim));
             return isa<stablehlo::ConvertOp, stablehlo::NegateOp>(user) &&
                    follow(user->getResult(0), isReversed);
           });
  }

  bool add(stablehlo::SliceOp slice, bool isReversed) {
    if (slice.getStartIndices().size() != rank ||
        slice.getLimitIndices().size() != rank)
      return false;
    int64_t start = slice.getStartIndices()[dim];
    int64_t limit = slice.getLimitIndices()[dim];
    if (start < 0 || limit <= start || limit > length)
      return false;
    first = std::min(first, isReversed ? length - limit : start);
    end = std::max(end, isReversed ? length - start : limit);
    slices.emplace_back(slice, isReversed);
    return true;
  }

  int64_t dim;
  size_t rank;
  int64_t length, first, end = 0;
  Values tensors;
  /// Each with whether it reads the sorted elements in reverse.
  SmallVector<std::pair<stablehlo::SliceOp, bool>> slices;
};

} // namespace

Results StablehloLowering::sorted(Values tensors, int64_t dim,
                                  Precedes precedes,
                                  std::optional<int64_t> kept, bool fromEnd) {
  Shape shape(shapeOf(tensors[0]));
  int64_t length = shape[dim];
  if (length > INT32_MAX / 2)
    return op->emitOpError("can sort at most 2^30 elements at a time");
  auto types = llvm::map_to_vector(
      tensors, [](Value tensor) { return getElementTypeOrSelf(tensor); });
  types.push_back(builder.getI32Type());
  int64_t count = shape[dim] = kept.value_or(length);
  if (productOf(shape) == 0)
    return llvm::map_to_vector(types, [&](Type element) {
      return createEmpty(builder, location, shape, element);
    });

  Region comparator;
  buildElementRegion(comparator, location,
                     llvm::to_vector_of<Type>(llvm::concat<Type>(types, types)),
                     [&](OpBuilder &inner, ValueRange pair) {
                       return Values{isOutOfOrder(Scalars(inner, location),
                                                  pair.take_front(types.size()),
                                                  pair.take_back(types.size()),
                                                  fromEnd, precedes)};
                     });
  const Target &target = targetOf(op);
  int64_t longestRun = 1;
  if (!isInCustomKernel(op) && isPlainArithmetic(comparator) &&
      2 * std::ssize(types) < maxKernelOperands(target)) {
    int64_t bytes = 0;
    for (Type type : types)
      bytes += elementBytesOf(type) * kernel::SortOp::vmemPerRunByte;
    // The kernel's blocks take whole registers, however short the run.
    if (int64_t most = target.kernelBudgetBytes() / bytes;
        most >= target.vector.sublanes * target.vector.lanes)
      longestRun = most;
  }

  SortRanks ranks;
  if (longestRun > 1)
    ranks.find(location, ArrayRef(types).drop_back(), precedes, length,
               fromEnd);

  Shape order(llvm::to_vector(llvm::seq(std::ssize(shape))));
  std::swap(order[dim], order.back());
  std::swap(shape[dim], shape.back());
  int64_t rows = productOf(shape) / count;
  for (Value &tensor : tensors)
    tensor = reshaped(transposed(tensor, order), {rows, length});
  tensors = RowSorter(builder, location, tensors, comparator, ranks)
                .run(count, longestRun);
  for (Value &tensor : tensors) {
    tensor = sliced(tensor, {0, 0}, {rows, count}, {1, 1});
    tensor = fromEnd ? reversed(tensor, {1}) : tensor;
    tensor = transposed(reshaped(tensor, shape), order);
  }
  return tensors;
}

Results StablehloLowering::lower(stablehlo::SortOp sort) {
  if (!haveOneShape(sort.getInputs()))
    return invalid("list of inputs");
  int64_t rank = std::ssize(shapeOf(sort.getInputs().front()));
  auto dim = static_cast<int64_t>(sort.getDimension());
  if (dim < -rank || dim >= rank)
    return invalid("dimension");
  dim = (dim + rank) % rank;
  Values inputs = operands(sort.getInputs());
  if (sort.getComparator().getNumArguments() != 2 * inputs.size())
    return op->emitOpError("has a body whose arguments do not match");
  if (sort.getNumResults() != inputs.size())
    return invalid("number of results");

  // An input that only counts positions, as that of an argsort does, need not
  // pass through the network unless the comparator looks at it.
  Shape moved = {0};
  for (auto [i, input] : llvm::enumerate(sort.getInputs())) {
    auto iota = input.getDefiningOp<stablehlo::IotaOp>();
    if (i > 0 && (!iota || iota.getIotaDimensionAttr().getInt() != dim ||
                  !sort.getComparator().getArgument(2 * i).use_empty() ||
                  !sort.getComparator().getArgument(2 * i + 1).use_empty()))
      moved.push_back(static_cast<int64_t>(i));
  }
  auto precedes = [&](const Scalars &s, ValueRange a, ValueRange b) {
    Values arguments;
    for (Value input : inputs)
      arguments.append(
          2, s.constant(s.builder.getZeroAttr(getElementTypeOrSelf(input))));
    for (auto [i, first, second] : llvm::zip(moved, a, b))
      std::tie(arguments[2 * i], arguments[2 * i + 1]) =
          std::pair(first, second);
    return computeBody(s.builder, sort.getComparator(), arguments,
                       s.builder.getI1Type())[0];
  };
  SlicedResults read(sort, dim);
  Results found = sorted(Values(ArrayRef<Value>(pick(inputs, moved))), dim,
                         precedes, read.count(), read.isAtEnd());
  if (failed(found))
    return failure();
  read.shorten();
  Values results(inputs.size());
  for (auto [i, tensor] : llvm::zip(moved, *found))
    results[i] = tensor;
  for (auto [result, input] : llvm::zip(results, sort.getInputs()))
    if (!result)
      result = converted(found->back(), builder.getI32Type(),
                         getElementTypeOrSelf(input));
  return results;
}

Results StablehloLowering::lower(chlo::TopKOp top) {
  Shape shape(shapeOf(top.getOperand()));
  if (shape.empty() || top.getK() > static_cast<uint64_t>(shape.back()))
    return invalid("k");
  return sorted(
      {operand(top.getOperand())}, std::ssize(shape) - 1,
      [&](const Scalars &s, ValueRange a, ValueRange b) {
        return isGreater(s, getElementTypeOrSelf(top.getOperand()), a[0], b[0]);
      },
      static_cast<int64_t>(top.getK()));
}

} // namespace tpuc

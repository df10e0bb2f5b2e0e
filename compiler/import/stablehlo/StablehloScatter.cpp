#include "compiler/analysis/StridedLayout.h"
#include "compiler/import/stablehlo/ElementRegions.h"
#include "compiler/import/stablehlo/ScanForms.h"
#include "compiler/import/stablehlo/StablehloLowering.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {
namespace {

/// A scatter's updates as a list of slices, each of which lies either wholly
/// within the operand or wholly outside it. Two slices are equal or disjoint.
struct SliceList {
  /// The dimensions of the updates that count slices, then those within one.
  Shape order;
  Shape counts;
  Shape sliceShape, sliceStrides;
  /// For each dimension of the indices and of the operand, the entry of
  /// `counts` that runs along it, or -1.
  Shape indexDims, operandDims;

  /// `strides` are those of the operand.
  static SliceList of(const Indexing &numbers, ArrayRef<int64_t> strides,
                      ArrayRef<int64_t> updates) {
    ArrayRef<int64_t> windowDims = numbers.windowDims;
    SliceList list;
    auto count = [&](int64_t dim) {
      list.order.push_back(dim);
      list.counts.push_back(updates[dim]);
      return std::ssize(list.counts) - 1;
    };
    for (int64_t dim : otherDimensions(windowDims, updates.size()))
      list.indexDims.push_back(count(dim));
    list.indexDims.insert(list.indexDims.begin() + numbers.vectorDim, -1);
    list.operandDims.assign(strides.size(), -1);
    for (auto [dim, indexDim] :
         llvm::zip(numbers.batchingDims, numbers.indexBatchingDims))
      list.operandDims[dim] = list.indexDims[indexDim];

    Shape withinSlice;
    for (auto [dim, stride] : llvm::enumerate(strides)) {
      if (llvm::is_contained(numbers.droppedDims(), dim))
        continue;
      int64_t windowDim = windowDims.consume_front();
      if (llvm::is_contained(numbers.indexedDims, dim)) {
        list.operandDims[dim] = count(windowDim);
        continue;
      }
      withinSlice.push_back(windowDim);
      list.sliceShape.push_back(updates[windowDim]);
      list.sliceStrides.push_back(stride);
    }
    llvm::append_range(list.order, withinSlice);
    return list;
  }

  bool fits(ArrayRef<int64_t> operand, ArrayRef<int64_t> indices) const {
    for (auto [iterDim, extent] : llvm::zip(indexDims, indices))
      if (iterDim >= 0 && counts[iterDim] != extent)
        return false;
    int64_t reach = 0;
    for (auto [size, stride] : llvm::zip(sliceShape, sliceStrides))
      reach += (size - 1) * stride;
    return productOf(operand) == 0 || reach < productOf(operand);
  }

  /// How many rows the slices form, if each row has its own part of the operand
  /// because it lies along the batching dimensions.
  int64_t countRows(const Indexing &numbers) const {
    Shape batches = pick(operandDims, numbers.batchingDims);
    int64_t rows = 1;
    for (int64_t dim = 0;
         dim < std::ssize(counts) &&
         (counts[dim] == 1 || llvm::is_contained(batches, dim));
         ++dim)
      rows *= counts[dim];
    return rows;
  }
};

/// The order in which to keep the operand's dimensions during a scatter. One
/// along the last dimensions would move single elements. If it writes much of
/// the operand, it works on a transposed one, in which each slice is one run.
Shape chooseOrder(const Indexing &numbers, ArrayRef<int64_t> operand,
                  ArrayRef<int64_t> updates) {
  constexpr int64_t leastRun = 16;
  Shape order = allDims(operand.size());
  auto isAlongSlice = [&](int64_t dim) {
    return operand[dim] == 1 ||
           (!llvm::is_contained(numbers.droppedDims(), dim) &&
            !llvm::is_contained(numbers.indexedDims, dim));
  };
  auto runOf = [&](ArrayRef<int64_t> dims) {
    int64_t run = 1;
    for (; !dims.empty() && isAlongSlice(dims.back()); dims = dims.drop_back())
      run *= operand[dims.back()];
    return run;
  };
  Shape moved = order;
  std::ranges::stable_sort(moved, {}, isAlongSlice);
  bool pays = runOf(order) < leastRun && runOf(moved) >= leastRun &&
              leastRun * productOf(updates) >= productOf(operand);
  return pays ? moved : order;
}

} // namespace

StablehloLowering::Results
StablehloLowering::lower(stablehlo::ScatterOp scatter) {
  Indexing numbers = Indexing::of(op);
  if (scatter.getNumOperands() % 2 == 0 || !haveOneShape(scatter.getInputs()) ||
      !haveOneShape(scatter.getUpdates()))
    return invalid("list of operands");
  ArrayRef<int64_t> shape = shapeOf(scatter.getInputs().front());
  ArrayRef<int64_t> updateShape = shapeOf(scatter.getUpdates().front());
  FailureOr<Shape> indexShape = checkIndexing(updateShape.size());
  if (failed(indexShape))
    return failure();
  Shape order = chooseOrder(numbers, shape, updateShape);
  Shape restored(invertPermutationVector(order));
  Shape strides =
      pick(StridedLayout::rowMajor(pick(shape, order)).strides, restored);
  SliceList list = SliceList::of(numbers, strides, updateShape);
  if (!list.fits(shape, *indexShape))
    return invalid("shape of updates");
  SmallVector<Value> results = operands(scatter.getInputs());
  if (productOf(updateShape) == 0 || productOf(shape) == 0)
    return results;
  for (auto [result, update] : llvm::zip(results, scatter.getUpdates()))
    if (getElementTypeOrSelf(operand(update)) != getElementTypeOrSelf(result))
      return invalid("type of updates");
  if (Value placed = placeByComparing(scatter))
    return one(placed);

  GenericBuilder generic(builder, location, list.counts);
  Value indices = reshaped(operand(scatter.getScatterIndices()), *indexShape);
  addIndexInputs(generic, indices, list.indexDims);
  generic.addFreshOutput(builder.getI64Type(), generic.identity());
  auto offsetOf = [&](OpBuilder &inner, ValueRange starts, ValueRange) {
    Scalars s(inner, location);
    auto position = llvm::map_to_vector(list.operandDims, [&](int64_t iterDim) {
      return iterDim < 0 ? s.index(0) : s.create<linalg::IndexOp>(iterDim);
    });
    Value inside = s.boolean(true);
    // XLA drops a whole window if any part of it is out of bounds. StableHLO's
    // specification would keep the rest, but we follow what real chips do.
    for (auto [i, start, dim] : llvm::enumerate(starts, numbers.indexedDims)) {
      Value first = asIndex(s, start, scatter.getScatterIndices(), i);
      int64_t iterDim = list.operandDims[dim];
      int64_t size = iterDim < 0 ? 1 : list.counts[iterDim];
      Value places = s.index(std::max<int64_t>(shape[dim] - size + 1, 0));
      position[dim] = s.add(first, position[dim]);
      inside = s.both(
          s.make<arith::CmpIOp>(arith::CmpIPredicate::ult, first, places),
          inside);
    }
    Value offset = s.index(0);
    for (auto [index, stride] : llvm::zip(position, strides))
      offset = s.add(s.mul(index, stride), offset);
    return SmallVector<Value>{s.make<arith::IndexCastOp>(
        inner.getI64Type(), s.select(inside, offset, s.index(-1)))};
  };
  Shape slicesShape = {productOf(list.counts)};
  Value offsets = reshaped(generic.build(offsetOf).getResult(0), slicesShape);
  llvm::append_range(slicesShape, list.sliceShape);

  Block &body = scatter.getBody().front();
  bool replaces = !body.empty() &&
                  body.getNumArguments() == 2 * results.size() &&
                  llvm::equal(body.back().getOperands(),
                              body.getArguments().drop_front(results.size()));
  auto slices = llvm::map_to_vector(scatter.getUpdates(), [&](Value update) {
    return reshaped(transposed(operand(update), list.order), slicesShape);
  });
  auto reorderResults = [&](ArrayRef<int64_t> permutation) {
    for (Value &result : results)
      if (!isIdentityPermutation(permutation))
        result = transposed(result, permutation);
  };
  reorderResults(order);
  if (replaces) {
    for (auto [result, itsSlices] : llvm::zip(results, slices))
      result = kernel::ScatterOp::create(builder, location, result.getType(),
                                         itsSlices, result, offsets,
                                         list.sliceStrides);
  } else {
    int64_t rows = list.countRows(numbers);
    Results combined = combineInto(
        results, slices, reshaped(offsets, {rows, slicesShape[0] / rows}),
        list.sliceStrides, scatter.getBody());
    if (failed(combined))
      return failure();
    results = *combined;
  }
  reorderResults(restored);
  return results;
}

StablehloLowering::Results
StablehloLowering::combineInto(ValueRange dests, ValueRange slices,
                               Value offsets, ArrayRef<int64_t> strides,
                               Region &body) {
  Value list = reshaped(offsets, productOf(shapeOf(offsets)));
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(body, captured);
  if (dests.size() > 1 || !llvm::all_of(captured, [&](Value value) {
        return findSplat(operand(value));
      }))
    return combineOneByOne(dests, slices, list, strides, body);
  if (findCombiner(body) && !isInCustomKernel(op)) {
    if (Value result =
            combineByComparing(dests[0], slices[0], list, strides, body))
      return one(result);
    if (Value result =
            combineBySorting(dests[0], slices[0], offsets, strides, body))
      return one(result);
  }
  return one(createCombiningScatter(dests[0], slices[0], list,
                                    /*order=*/nullptr, strides, body));
}

Value StablehloLowering::createCombiningScatter(Value dest, Value slices,
                                                Value offsets, Value order,
                                                ArrayRef<int64_t> strides,
                                                Region &body) {
  auto scatter = kernel::ScatterOp::create(
      builder, location, dest.getType(), slices, dest, offsets, order, strides);
  Type element = getElementTypeOrSelf(dest);
  buildElementRegion(scatter.getCombiner(), location, {element, element},
                     [&](OpBuilder &inner, ValueRange pair) {
                       return computeBody(inner, body, pair);
                     });
  return scatter;
}

/// A loop that reads, combines and writes one slice of each tensor.
StablehloLowering::Results
StablehloLowering::combineOneByOne(ValueRange dests, ValueRange slices,
                                   Value offsets, ArrayRef<int64_t> strides,
                                   Region &body) {
  Scalars s(builder, location);
  auto loop = s.create<scf::ForOp>(s.index(0), s.index(shapeOf(offsets)[0]),
                                   s.index(1), dests);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(loop.getBody());
  Value offset =
      createSliceAt(builder, location, offsets, 0, loop.getInductionVar());
  SmallVector<Value> olds, news;
  for (auto [dest, all] : llvm::zip(loop.getRegionIterArgs(), slices)) {
    news.push_back(
        createSliceAt(builder, location, all, 0, loop.getInductionVar()));
    olds.push_back(s.create<kernel::GatherOp>(news.back().getType(), dest,
                                              offset, strides));
  }
  GenericBuilder generic(builder, location, shapeOf(news[0]));
  for (Value tensor : llvm::concat<Value>(olds, news))
    generic.addInput(tensor, generic.identity());
  for (Value dest : dests)
    generic.addFreshOutput(getElementTypeOrSelf(dest), generic.identity());
  auto combine = [&](OpBuilder &inner, ValueRange inputs, ValueRange) {
    return computeBody(inner, body, inputs);
  };
  SmallVector<Value> next = generic.build(combine).getResults();
  for (auto [value, dest] : llvm::zip(next, loop.getRegionIterArgs()))
    value = s.create<kernel::ScatterOp>(dest.getType(), value, dest, offset,
                                        strides);
  scf::YieldOp::create(builder, location, next);
  return SmallVector<Value>(loop.getResults());
}

} // namespace tpuc

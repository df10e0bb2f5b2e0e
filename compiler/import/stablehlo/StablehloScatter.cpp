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

  static SliceList of(const Indexing &numbers, ArrayRef<int64_t> operand,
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
    list.operandDims.assign(operand.size(), -1);
    for (auto [dim, indexDim] :
         llvm::zip(numbers.batchingDims, numbers.indexBatchingDims))
      list.operandDims[dim] = list.indexDims[indexDim];

    Shape withinSlice;
    for (auto [dim, stride] :
         llvm::enumerate(StridedLayout::rowMajor(operand).strides)) {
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
};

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
  SliceList list = SliceList::of(numbers, shape, updateShape);
  if (!list.fits(shape, *indexShape))
    return invalid("shape of updates");
  SmallVector<Value> results = operands(scatter.getInputs());
  if (productOf(updateShape) == 0 || productOf(shape) == 0)
    return results;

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
    for (auto [index, stride] :
         llvm::zip(position, StridedLayout::rowMajor(shape).strides))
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
  SmallVector<Value> slices;
  for (auto [result, update] : llvm::zip(results, scatter.getUpdates())) {
    if (getElementTypeOrSelf(operand(update)) != getElementTypeOrSelf(result))
      return invalid("type of updates");
    slices.push_back(
        reshaped(transposed(operand(update), list.order), slicesShape));
  }
  if (!replaces)
    return combineInto(results, slices, offsets, list.sliceStrides,
                       scatter.getBody());
  for (auto [result, itsSlices] : llvm::zip(results, slices))
    result = kernel::ScatterOp::create(builder, location, result.getType(),
                                       itsSlices, result, offsets,
                                       list.sliceStrides);
  return results;
}

StablehloLowering::Results
StablehloLowering::combineInto(ValueRange dests, ValueRange slices,
                               Value offsets, ArrayRef<int64_t> strides,
                               Region &body) {
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(body, captured);
  if (dests.size() > 1 || !llvm::all_of(captured, [&](Value value) {
        return findSplat(operand(value));
      }))
    return combineOneByOne(dests, slices, offsets, strides, body);
  if (findCombiner(body) && !isInCustomKernel(op))
    for (auto method : {&StablehloLowering::combineByComparing,
                        &StablehloLowering::combineBySorting})
      if (Value result =
              (this->*method)(dests[0], slices[0], offsets, strides, body))
        return one(result);
  return one(createCombiningScatter(dests[0], slices[0], offsets,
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

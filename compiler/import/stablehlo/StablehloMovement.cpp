/// The ops that make or move elements.

#include "compiler/analysis/ConstantFolder.h"
#include "compiler/import/stablehlo/StablehloLowering.h"
#include "compiler/import/stablehlo/StaticShapes.h"
#include "compiler/ir/Kernel.h"
#include "compiler/ir/Locations.h"

#include "mlir/IR/DialectResourceBlobManager.h"

namespace tpuc {

using Results = StablehloLowering::Results;

LogicalResult StablehloLowering::settle(ArrayRef<int64_t> shape) const {
  if (failed(verifyCompatibleShape(resultShape(), shape)))
    return op->emitOpError("should give the shape [") << shape << "]";
  return setShape(op->getResult(0), shape);
}

LogicalResult StablehloLowering::settleOpen(Shape shape) const {
  if (openSize < 0 && ShapedType::isDynamicShape(shape))
    return op->emitOpError("has a dynamic dimension that no operand settles");
  llvm::replace(shape, ShapedType::kDynamic, openSize);
  return settle(shape);
}

Results StablehloLowering::lower(stablehlo::ConstantOp constant) {
  auto values = cast<TypedAttr>(constant.getValue());
  if (auto dense = dyn_cast<DenseElementsAttr>(values))
    values = dense.bitcast(resultElement());
  else if (auto resource = dyn_cast<DenseResourceElementsAttr>(values))
    values = DenseResourceElementsAttr::get(
        resource.getType().clone(resultElement()), resource.getRawHandle());
  return one(arith::ConstantOp::create(builder, location, values));
}

Results StablehloLowering::lower(stablehlo::IotaOp iota) {
  int64_t dim = iota.getIotaDimensionAttr().getInt();
  if (!areDimensions(dim, resultShape().size()))
    return invalid("dimension");
  if (failed(settleOpen(Shape(resultShape()))))
    return failure();
  Type counter =
      builder.getIntegerType(resultShape()[dim] > INT32_MAX ? 64 : 32);
  return one(
      createMap(builder, location, resultShape(), resultElement(), {},
                [&](OpBuilder &inner, ValueRange) {
                  Scalars s(inner, location);
                  Value index = s.make<arith::IndexCastOp>(
                      counter, linalg::IndexOp::create(inner, location, dim));
                  return convertElement(s, index, counter, resultElement());
                }));
}

Value StablehloLowering::copyThrough(Value tensor, ArrayRef<int64_t> shape,
                                     ArrayRef<AffineExpr> indices) {
  Type element = getElementTypeOrSelf(tensor);
  if (productOf(shape) == 0)
    return createEmpty(builder, location, shape, element);
  GenericBuilder generic(builder, location, shape);
  generic.addInput(tensor, generic.mapOf(indices));
  generic.addFreshOutput(element, generic.identity());
  auto body = [](OpBuilder &, ValueRange x, ValueRange) { return x; };
  return generic.build(body).getResult(0);
}

Results StablehloLowering::lower(stablehlo::BroadcastInDimOp broadcast) {
  ArrayRef<int64_t> dims = broadcast.getBroadcastDimensions();
  ArrayRef<int64_t> shape = shapeOf(broadcast.getOperand());
  if (dims.size() != shape.size() || !areDimensions(dims, resultShape().size()))
    return invalid("list of dimensions");
  Shape declared(resultShape());
  for (auto [extent, dim] : llvm::zip(shape, dims))
    if (ShapedType::isDynamic(declared[dim]))
      declared[dim] = extent;
  if (failed(settleOpen(declared)))
    return failure();
  SmallVector<AffineExpr> indices;
  for (auto [extent, dim] : llvm::zip(shape, dims)) {
    if (extent != 1 && extent != resultShape()[dim])
      return invalid("result shape");
    indices.push_back(extent == 1 ? builder.getAffineConstantExpr(0)
                                  : builder.getAffineDimExpr(dim));
  }
  return one(
      copyThrough(operand(broadcast.getOperand()), resultShape(), indices));
}

Value StablehloLowering::reshaped(Value tensor, ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (type.getShape() == shape)
    return tensor;
  if (type.getNumElements() == 0)
    return createEmpty(builder, location, shape, type.getElementType());
  // Collapse to rank 1, or to rank 0 for a single element, and then expand.
  bool single = type.getNumElements() == 1;
  auto groups = [&](int64_t rank) {
    return SmallVector<ReassociationIndices>(
        single ? 0 : 1, llvm::to_vector<2>(llvm::seq(rank)));
  };
  int64_t flatRank = single ? 0 : 1;
  if (type.getRank() > flatRank)
    tensor = tensor::CollapseShapeOp::create(builder, location, tensor,
                                             groups(type.getRank()));
  if (std::ssize(shape) > flatRank)
    tensor = tensor::ExpandShapeOp::create(builder, location, type.clone(shape),
                                           tensor, groups(std::ssize(shape)));
  return tensor;
}

Results StablehloLowering::lower(stablehlo::ReshapeOp reshape) {
  int64_t elements = productOf(shapeOf(reshape.getOperand()));
  Shape declared(resultShape());
  if (llvm::count(declared, ShapedType::kDynamic) == 1) {
    auto *open = llvm::find(declared, ShapedType::kDynamic);
    *open = 1;
    *open = elements / std::max<int64_t>(productOf(declared), 1);
  }
  if (failed(settleOpen(declared)))
    return failure();
  if (elements != productOf(resultShape()))
    return invalid("result shape");
  return one(reshaped(operand(reshape.getOperand()), resultShape()));
}

Value StablehloLowering::transposed(Value tensor,
                                    ArrayRef<int64_t> permutation) {
  auto indices = llvm::map_to_vector(
      invertPermutationVector(permutation),
      [&](int64_t dim) { return builder.getAffineDimExpr(dim); });
  return copyThrough(tensor, applyPermutation(shapeOf(tensor), permutation),
                     indices);
}

Results StablehloLowering::lower(stablehlo::TransposeOp transpose) {
  ArrayRef<int64_t> permutation = transpose.getPermutation();
  size_t rank = shapeOf(transpose.getOperand()).size();
  if (permutation.size() != rank || !areDimensions(permutation, rank))
    return invalid("permutation");
  return one(transposed(operand(transpose.getOperand()), permutation));
}

Value StablehloLowering::reversed(Value tensor, ArrayRef<int64_t> dims) {
  if (dims.empty())
    return tensor;
  SmallVector<AffineExpr> indices;
  for (auto [dim, extent] : llvm::enumerate(shapeOf(tensor))) {
    AffineExpr index = builder.getAffineDimExpr(dim);
    indices.push_back(llvm::is_contained(dims, dim) ? extent - 1 - index
                                                    : index);
  }
  return copyThrough(tensor, shapeOf(tensor), indices);
}

Results StablehloLowering::lower(stablehlo::ReverseOp reverse) {
  if (!areDimensions(reverse.getDimensions(),
                     shapeOf(reverse.getOperand()).size()))
    return invalid("list of dimensions");
  return one(reversed(operand(reverse.getOperand()), reverse.getDimensions()));
}

Value StablehloLowering::sliced(Value tensor, ArrayRef<int64_t> starts,
                                ArrayRef<int64_t> sizes,
                                ArrayRef<int64_t> strides) {
  if (sizes == shapeOf(tensor))
    return tensor;
  if (productOf(sizes) == 0)
    return createEmpty(builder, location, sizes, getElementTypeOrSelf(tensor));
  MLIRContext *context = builder.getContext();
  return tensor::ExtractSliceOp::create(
      builder, location, tensor, getAsIndexOpFoldResult(context, starts),
      getAsIndexOpFoldResult(context, sizes),
      getAsIndexOpFoldResult(context, strides));
}

Results StablehloLowering::lower(stablehlo::SliceOp slice) {
  ArrayRef<int64_t> shape = shapeOf(slice.getOperand());
  Shape sizes, strides;
  for (auto [extent, start, limit, stride] :
       llvm::zip(shape, slice.getStartIndices(), slice.getLimitIndices(),
                 slice.getStrides())) {
    if (start < 0 || limit < start || limit > extent || stride < 1)
      return invalid("range");
    strides.push_back(std::min(stride, extent + 1));
    sizes.push_back(ceilDiv(limit - start, strides.back()));
  }
  if (sizes.size() != shape.size() ||
      slice.getStartIndices().size() != shape.size())
    return invalid("number of ranges");
  return one(sliced(operand(slice.getOperand()), slice.getStartIndices(), sizes,
                    strides));
}

Results StablehloLowering::lower(stablehlo::ConcatenateOp concatenate) {
  int64_t dim = concatenate.getDimensionAttr().getInt();
  if (concatenate.getInputs().empty() ||
      !areDimensions(dim, resultShape().size()))
    return invalid("dimension");
  Value first = concatenate.getInputs().front();
  for (Value input : concatenate.getInputs()) {
    Shape expected(shapeOf(first));
    if (expected.size() != resultShape().size() ||
        shapeOf(input).size() != expected.size())
      return invalid("operand type");
    expected[dim] = shapeOf(input)[dim];
    if (concatenate.getType().clone(expected) != input.getType())
      return invalid("operand type");
  }
  return one(tensor::ConcatOp::create(builder, location, dim,
                                      operands(op->getOperands())));
}

Value StablehloLowering::padded(Value tensor, Value value,
                                const Padding &padding) {
  size_t rank = shapeOf(tensor).size();
  if (padding.low.size() != rank || padding.high.size() != rank ||
      padding.interior.size() != rank || !shapeOf(value).empty() ||
      getElementTypeOrSelf(value) != getElementTypeOrSelf(tensor))
    return {};

  // Negative edges first cut the elements that would lie outside the result.
  Shape shape, cutStarts, kept, starts, strides, ends;
  for (auto [extent, low, high, interior] : llvm::zip(
           shapeOf(tensor), padding.low, padding.high, padding.interior)) {
    if (!llvm::isInt<32>(low) || !llvm::isInt<32>(high) ||
        !llvm::isUInt<16>(interior))
      return {};
    int64_t stride = interior + 1;
    shape.push_back(low + std::max<int64_t>(extent * stride - interior, 0) +
                    high);
    if (shape.back() < 0)
      return {};
    int64_t front = ceilDiv(std::max<int64_t>(-low, 0), stride);
    int64_t back = ceilDiv(std::max<int64_t>(-high, 0), stride);
    cutStarts.push_back(front);
    kept.push_back(std::max<int64_t>(extent - front - back, 0));
    starts.push_back(low + front * stride);
    strides.push_back(stride);
    ends.push_back(shape.back() - starts.back() - kept.back());
  }
  if (productOf(kept) == 0)
    return copyThrough(value, shape, {});
  tensor = sliced(tensor, cutStarts, kept, Shape(rank, 1));
  if (shape == kept)
    return tensor;

  // Interior padding stacks each element with the value, at the place within
  // its period that leaves whole periods for the low edge.
  for (size_t dim = 0; dim < rank; ++dim) {
    if (strides[dim] == 1 || kept[dim] == 1)
      continue;
    int64_t place = starts[dim] % strides[dim];
    Shape spread(shapeOf(tensor)), ones(rank, 1);
    SmallVector<Value> pieces(strides[dim], copyThrough(value, spread, {}));
    pieces[place] = tensor;
    spread[dim] *= strides[dim];
    tensor = reshaped(createStack(builder, location, pieces, dim + 1), spread);
    starts[dim] -= place;
    spread[dim] = std::min(spread[dim], shape[dim] - starts[dim]);
    tensor = sliced(tensor, Shape(rank), spread, ones);
    ends[dim] = shape[dim] - starts[dim] - spread[dim];
  }
  if (shapeOf(tensor) == ArrayRef(shape))
    return tensor;

  auto indices = [&](ArrayRef<int64_t> list) {
    return getAsIndexOpFoldResult(builder.getContext(), list);
  };
  if (auto constant =
          dyn_cast_or_null<TypedAttr>(ConstantFolder().element(value, {})))
    return createPad(builder, location, tensor, starts, ends, constant);
  return tensor::InsertSliceOp::create(
      builder, location, tensor, copyThrough(value, shape, {}), indices(starts),
      indices(shapeOf(tensor)), indices(Shape(rank, 1)));
}

Results StablehloLowering::lower(stablehlo::PadOp pad) {
  Value result =
      padded(operand(pad.getOperand()), operand(pad.getPaddingValue()),
             {Shape(pad.getEdgePaddingLow()), Shape(pad.getEdgePaddingHigh()),
              Shape(pad.getInteriorPadding())});
  if (!result)
    return invalid("padding");
  return one(result);
}

Value StablehloLowering::asIndex(const Scalars &s, Value element,
                                 Value original,
                                 std::optional<size_t> component) {
  Type type = builder.getIndexType();
  Value index = hasUnsignedElements(original)
                    ? s.make<arith::IndexCastUIOp>(type, element)
                    : s.make<arith::IndexCastOp>(type, element);
  auto limits = op->getAttrOfType<DenseI64ArrayAttr>(attr::indexLimits);
  if (!component || !limits || *component >= limits.asArrayRef().size())
    return index;
  int64_t limit = limits[*component];
  return s.make<kernel::CheckedOp>(
      type, index, limit,
      SourcePlace::of(location).before(
          "index {} is out of bounds for a dimension of size " +
          std::to_string(limit)));
}

Value StablehloLowering::clampedStart(const Scalars &s, Value index,
                                      Value original, int64_t most) {
  return hasUnsignedElements(original)
             ? s.make<arith::MinUIOp>(index, s.index(most))
             : s.min(s.max(index, 0), most);
}

FailureOr<SmallVector<Value>>
StablehloLowering::clampedStarts(Value tensor, ValueRange starts,
                                 ArrayRef<int64_t> sizes) {
  ArrayRef<int64_t> shape = shapeOf(tensor);
  if (starts.size() != shape.size() || sizes.size() != shape.size())
    return invalid("number of indices");
  Scalars s(builder, location);
  SmallVector<Value> clamped;
  for (auto [start, size, extent] : llvm::zip(starts, sizes, shape)) {
    if (size < 0 || size > extent || !shapeOf(start).empty() ||
        !getElementTypeOrSelf(start).isInteger())
      return invalid("slice");
    if (size == extent)
      clamped.push_back(s.index(0));
    else
      clamped.push_back(clampedStart(
          s,
          asIndex(s, s.make<tensor::ExtractOp>(operand(start), ValueRange()),
                  start),
          start, extent - size));
  }
  return clamped;
}

Results StablehloLowering::lower(stablehlo::DynamicSliceOp slice) {
  ArrayRef<int64_t> sizes = slice.getSliceSizes();
  auto starts =
      clampedStarts(slice.getOperand(), slice.getStartIndices(), sizes);
  if (failed(starts))
    return failure();
  return one(tensor::ExtractSliceOp::create(
      builder, location, operand(slice.getOperand()),
      getAsOpFoldResult(*starts),
      getAsIndexOpFoldResult(builder.getContext(), sizes),
      SmallVector<OpFoldResult>(sizes.size(), builder.getIndexAttr(1))));
}

Results StablehloLowering::lower(stablehlo::DynamicUpdateSliceOp update) {
  ArrayRef<int64_t> sizes = shapeOf(update.getUpdate());
  auto starts =
      clampedStarts(update.getOperand(), update.getStartIndices(), sizes);
  if (failed(starts))
    return failure();
  if (productOf(sizes) == 0)
    return one(operand(update.getOperand()));
  return one(tensor::InsertSliceOp::create(
      builder, location, operand(update.getUpdate()),
      operand(update.getOperand()), getAsOpFoldResult(*starts),
      getAsIndexOpFoldResult(builder.getContext(), sizes),
      SmallVector<OpFoldResult>(sizes.size(), builder.getIndexAttr(1))));
}

FailureOr<Shape> StablehloLowering::checkIndexing(size_t sliceRank) const {
  Indexing numbers = Indexing::of(op);
  size_t rank = shapeOf(op->getOperand(0)).size();
  // The indices are the middle operand of both ops.
  Shape indexShape(shapeOf(op->getOperand(op->getNumOperands() / 2)));
  if (numbers.vectorDim == std::ssize(indexShape))
    indexShape.push_back(1);
  if (!areDimensions(numbers.droppedDims(), rank) ||
      !areDimensions(numbers.indexedDims, rank) ||
      !areDimensions(numbers.vectorDim, indexShape.size()) ||
      !areDimensions(numbers.indexBatchingDims, indexShape.size()) ||
      !areDimensions(numbers.windowDims, sliceRank) ||
      llvm::is_contained(numbers.indexBatchingDims, numbers.vectorDim) ||
      numbers.indexBatchingDims.size() != numbers.batchingDims.size() ||
      indexShape[numbers.vectorDim] != std::ssize(numbers.indexedDims) ||
      numbers.windowDims.size() + numbers.droppedDims().size() != rank ||
      numbers.windowDims.size() + indexShape.size() - 1 != sliceRank)
    return invalid("set of dimension numbers");
  return indexShape;
}

void StablehloLowering::addIndexInputs(GenericBuilder &generic, Value indices,
                                       ArrayRef<int64_t> iterDims) {
  for (size_t i = 0; i < Indexing::of(op).indexedDims.size(); ++i)
    generic.addInput(
        indices, generic.mapOf(llvm::map_to_vector(iterDims, [&](int64_t dim) {
          return dim < 0 ? builder.getAffineConstantExpr(i)
                         : builder.getAffineDimExpr(dim);
        })));
}

Results StablehloLowering::lower(stablehlo::GatherOp gather) {
  Indexing numbers = Indexing::of(op);
  ArrayRef<int64_t> sizes = gather.getSliceSizes();
  ArrayRef<int64_t> shape = shapeOf(gather.getOperand());
  if (sizes.size() != shape.size())
    return invalid("set of dimension numbers");
  FailureOr<Shape> indexShape = checkIndexing(resultShape().size());
  if (failed(indexShape))
    return failure();

  // For each dimension of the indices and of the operand, the iteration
  // dimension that runs along it, or -1.
  Shape indexDims = otherDimensions(numbers.windowDims, resultShape().size());
  indexDims.insert(indexDims.begin() + numbers.vectorDim, -1);
  Shape operandDims(shape.size(), -1);
  for (auto [dim, indexDim] :
       llvm::zip(numbers.batchingDims, numbers.indexBatchingDims))
    operandDims[dim] = indexDims[indexDim];
  const int64_t *offsetDim = numbers.windowDims.begin();
  Shape expected(resultShape().size());
  for (auto [iterDim, extent] : llvm::zip(indexDims, *indexShape))
    if (iterDim >= 0)
      expected[iterDim] = extent;
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    if (!llvm::is_contained(numbers.droppedDims(), dim))
      expected[operandDims[dim] = *offsetDim++] = size;
    int64_t iterDim = operandDims[dim];
    if (size < 0 || size > shape[dim] ||
        (llvm::is_contained(numbers.batchingDims, dim) &&
         expected[iterDim] != shape[dim]))
      return invalid("slice size");
  }
  if (failed(settle(expected)))
    return failure();
  if (productOf(shape) == 0 && productOf(expected) > 0)
    return invalid("operand, which has no element to read");
  if (productOf(resultShape()) == 0)
    return one(createEmpty(builder, location, resultShape(), resultElement()));
  if (Value copied = asStridedCopy(gather))
    return one(copied);
  if (Value picked = pickByComparing(gather))
    return one(picked);
  if (Value taken = asTake(gather))
    return one(taken);

  GenericBuilder generic(builder, location, resultShape());
  Value all = gather.getStartIndices(), table = operand(gather.getOperand());
  addIndexInputs(generic, reshaped(operand(all), *indexShape), indexDims);
  generic.addFreshOutput(getElementTypeOrSelf(table), generic.identity());
  auto body = [&](OpBuilder &inner, ValueRange starts, ValueRange) {
    Scalars s(inner, location);
    auto position = llvm::map_to_vector(operandDims, [&](int64_t dim) {
      return dim < 0 ? s.index(0) : s.create<linalg::IndexOp>(dim);
    });
    for (auto [i, start, dim] : llvm::enumerate(starts, numbers.indexedDims))
      position[dim] = s.add(clampedStart(s, asIndex(s, start, all, i), all,
                                         shape[dim] - sizes[dim]),
                            position[dim]);
    return SmallVector<Value>{s.create<tensor::ExtractOp>(table, position)};
  };
  return one(generic.build(body).getResult(0));
}

} // namespace tpuc

/// Gathers and scatters of a few elements in each row of a tensor, as when a
/// loss picks the class of each pixel, or a router's gradient goes to the
/// chosen experts. DMA would move each element as a run of its own. The vector
/// unit instead compares the indices with all positions of the row, and such an
/// op can share a kernel with its neighbours.

#include "compiler/import/stablehlo/ScanForms.h"
#include "compiler/import/stablehlo/StablehloLowering.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {
namespace {

/// Comparing with a row of this length takes about as long as one run of DMA.
constexpr int64_t positionsPerRun = 32;
/// Each update of a row is two more inputs of the scatter's generic.
constexpr int64_t mostUpdates = 16;

/// A gather or a scatter that indexes one dimension, and whose other dimensions
/// are all batching dimensions.
struct Rows {
  int64_t dim = 0, length = 0;
  /// For each dimension of the slices, that of the operand, or -1 if it counts
  /// the indices of a row.
  Shape operandDims;
  int64_t indicesEach = 1;

  static std::optional<Rows> of(Operation *op, ArrayRef<int64_t> slices) {
    Indexing numbers = Indexing::of(op);
    ArrayRef<int64_t> shape = shapeOf(op->getOperand(0));
    if (!Schedule::of(op).rewritesIndexing || isInCustomKernel(op) ||
        numbers.batchingDims.empty() || !numbers.windowDims.empty() ||
        numbers.indexedDims.size() != 1 ||
        numbers.indexedDims != numbers.collapsedDims ||
        shape[numbers.indexedDims[0]] > INT32_MAX ||
        (getElementTypeOrSelf(op->getOperand(0)).getIntOrFloatBitWidth() == 4))
      return std::nullopt;
    Rows rows = {numbers.indexedDims[0], shape[numbers.indexedDims[0]],
                 Shape(slices.size(), -1)};
    for (auto [dim, indexDim] :
         llvm::zip(numbers.batchingDims, numbers.indexBatchingDims)) {
      int64_t sliceDim = indexDim - (indexDim > numbers.vectorDim ? 1 : 0);
      if (slices[sliceDim] != shape[dim])
        return std::nullopt;
      rows.operandDims[sliceDim] = dim;
    }
    for (auto [extent, dim] : llvm::zip(slices, rows.operandDims))
      rows.indicesEach *= dim < 0 ? extent : 1;
    return rows;
  }
};

Value isAt(const Scalars &s, Value position, int64_t iterDim) {
  return s.make<arith::CmpIOp>(
      arith::CmpIPredicate::eq, position,
      s.make<arith::IndexCastOp>(position.getType(),
                                 s.make<linalg::IndexOp>(iterDim)));
}

} // namespace

/// The picked element's bits are combined with zeros, which changes none.
Value StablehloLowering::pickByComparing(stablehlo::GatherOp gather) {
  std::optional<Rows> rows = Rows::of(op, resultShape());
  // If nothing else reads an elementwise result, it then need not be stored.
  Operation *producer = gather.getOperand().getDefiningOp();
  bool sparesOperand = rows && rows->indicesEach == 1 &&
                       convertsFloats(producer) && producer->hasOneUse();
  if (!rows || !isa<FloatType>(resultElement()) ||
      (rows->length > positionsPerRun && !sparesOperand))
    return {};
  Value all = gather.getStartIndices();
  Value positions = createMap(
      builder, location, resultShape(), builder.getI32Type(),
      reshaped(operand(all), resultShape()),
      [&](OpBuilder &inner, ValueRange index) {
        Scalars s(inner, location);
        return s.make<arith::IndexCastOp>(
            inner.getI32Type(), clampedStart(s, asIndex(s, index[0], all, 0),
                                             all, rows->length - 1));
      });

  Shape extents(resultShape()), iterDims(shapeOf(gather.getOperand()).size());
  for (auto [iterDim, dim] : llvm::enumerate(rows->operandDims))
    if (dim >= 0)
      iterDims[dim] = static_cast<int64_t>(iterDim);
  int64_t along = iterDims[rows->dim] = std::ssize(extents);
  extents.push_back(rows->length);
  Type bits = builder.getIntegerType(resultElement().getIntOrFloatBitWidth());
  GenericBuilder generic(builder, location, extents);
  generic.addInput(positions, generic.firstDims(along));
  generic.addInput(operand(gather.getOperand()), generic.mapOfDims(iterDims));
  generic.addOutput(zeros(resultShape(), bits), generic.firstDims(along));
  auto body = [&](OpBuilder &inner, ValueRange inputs, ValueRange found) {
    Scalars s(inner, location);
    return SmallVector<Value>{
        s.either(found[0], s.select(isAt(s, inputs[0], along),
                                    s.make<arith::BitcastOp>(bits, inputs[1]),
                                    s.integerLike(found[0], 0)))};
  };
  return createMap(builder, location, resultShape(), resultElement(),
                   generic.build(body).getResult(0),
                   [&](OpBuilder &inner, ValueRange found) {
                     return arith::BitcastOp::create(inner, location,
                                                     resultElement(), found[0]);
                   });
}

/// This writes the whole operand. That costs nothing more if it is a constant,
/// which would have to be written anyway.
Value StablehloLowering::placeByComparing(stablehlo::ScatterOp scatter) {
  Value dest = scatter.getInputs().front(),
        updates = operand(scatter.getUpdates().front());
  ArrayRef<int64_t> slices = shapeOf(updates);
  std::optional<Rows> rows = Rows::of(op, slices);
  if (!rows || scatter.getInputs().size() != 1 ||
      rows->indicesEach > mostUpdates ||
      2 * rows->indicesEach + 2 > maxKernelOperands(targetOf(op)) ||
      4 * (rows->indicesEach + 1) * VmemLayout(targetOf(op), {}, 8).bytes >
          targetOf(op).kernelBudgetBytes() ||
      (rows->length > positionsPerRun * rows->indicesEach &&
       !(findStablehloSplat(dest) &&
         (rows->indicesEach <= 4 || rows->length <= 16 * positionsPerRun))))
    return {};
  Value all = scatter.getScatterIndices();
  Value positions = createMap(
      builder, location, slices, builder.getI32Type(),
      reshaped(operand(all), slices), [&](OpBuilder &inner, ValueRange start) {
        // One that is out of bounds then equals no position.
        Scalars s(inner, location);
        return s.make<arith::IndexCastOp>(
            inner.getI32Type(),
            s.make<arith::MinUIOp>(asIndex(s, start[0], all, 0),
                                   s.index(rows->length)));
      });

  GenericBuilder generic(builder, location, shapeOf(dest));
  generic.addInput(operand(dest), generic.identity());
  SmallVector<std::pair<size_t, size_t>> inputs;
  for (int64_t update = 0; update < rows->indicesEach; ++update) {
    SmallVector<AffineExpr> indices(slices.size());
    int64_t rest = update;
    for (auto [index, extent, dim] :
         llvm::reverse(llvm::zip(indices, slices, rows->operandDims))) {
      index = dim < 0 ? builder.getAffineConstantExpr(rest % extent)
                      : builder.getAffineDimExpr(dim);
      rest /= dim < 0 ? extent : 1;
    }
    size_t position = generic.addInput(positions, generic.mapOf(indices));
    inputs.emplace_back(position,
                        generic.addInput(updates, generic.mapOf(indices)));
  }
  generic.addFreshOutput(getElementTypeOrSelf(updates), generic.identity());
  auto body = [&](OpBuilder &inner, ValueRange elements, ValueRange) {
    Scalars s(inner, location);
    Value element = elements[0];
    for (auto [position, update] : inputs)
      element = s.select(
          isAt(s, elements[position], rows->dim),
          computeBody(inner, scatter.getBody(), {element, elements[update]})[0],
          element);
    return SmallVector<Value>{element};
  };
  return generic.build(body).getResult(0);
}

} // namespace tpuc

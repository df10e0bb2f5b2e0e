/// Sorting, by Batcher's bitonic network. Each round is an elementwise op on
/// views, so it runs on the vector unit, and its time does not depend on the
/// values.

#include "compiler/import/stablehlo/StablehloLowering.h"

namespace tpuc {

using Results = StablehloLowering::Results;

/// Whether `b` must come before `a`. The last value of each is its original
/// position, which breaks ties. Padding has positions from `length` up, so it
/// sorts last.
static Value isOutOfOrder(
    const Scalars &s, ValueRange a, ValueRange b, int64_t length,
    function_ref<Value(const Scalars &, ValueRange, ValueRange)> precedes) {
  Value before = precedes(s, b.drop_back(), a.drop_back());
  Value after = precedes(s, a.drop_back(), b.drop_back());
  Value isDecided =
      s.both(s.differs(before, after), s.less(s.max(a.back(), b.back()),
                                              s.integerLike(a.back(), length)));
  return s.select(isDecided, before, s.less(b.back(), a.back()));
}

Results StablehloLowering::sorted(SmallVector<Value> tensors, int64_t dim,
                                  Precedes precedes) {
  Shape shape(shapeOf(tensors[0]));
  int64_t length = shape[dim];
  if (length > INT32_MAX / 2)
    return op->emitOpError("can sort at most 2^30 elements at a time");
  if (productOf(shape) == 0) {
    tensors.push_back(
        createEmpty(builder, location, shape, builder.getI32Type()));
    return tensors;
  }
  Shape order(llvm::to_vector(llvm::seq(std::ssize(shape))));
  std::swap(order[dim], order.back());
  std::swap(shape[dim], shape.back());
  int64_t rows = productOf(shape) / length;
  auto width = static_cast<int64_t>(llvm::PowerOf2Ceil(length));
  for (Value &tensor : tensors)
    tensor = padded(reshaped(transposed(tensor, order), {rows, length}),
                    zeros({}, getElementTypeOrSelf(tensor)),
                    {{0, 0}, {0, width - length}, {0, 0}});
  auto indexOf = [&](const Scalars &s, int64_t iterDim) {
    return s.make<arith::IndexCastOp>(builder.getI32Type(),
                                      s.make<linalg::IndexOp>(iterDim));
  };
  tensors.push_back(createMap(builder, location, {rows, width},
                              builder.getI32Type(), {},
                              [&](OpBuilder &inner, ValueRange) {
                                return indexOf(Scalars(inner, location), 1);
                              }));

  // Orders the pairs that lie `gap` apart, in runs that rise and fall in turn.
  auto exchange = [&](int64_t run, int64_t gap) {
    Shape extents = {rows, width / (2 * gap), 2, gap};
    GenericBuilder generic(builder, location, extents);
    std::array<SmallVector<size_t>, 2> sides;
    for (Value tensor : tensors) {
      for (int side : {0, 1}) {
        SmallVector<AffineExpr> indices(generic.identity().getResults());
        indices[2] = builder.getAffineConstantExpr(side);
        sides[side].push_back(generic.addInput(reshaped(tensor, extents),
                                               generic.mapOf(indices)));
      }
      generic.addFreshOutput(getElementTypeOrSelf(tensor), generic.identity());
    }
    auto body = [&](OpBuilder &inner, ValueRange inputs, ValueRange) {
      Scalars s(inner, location);
      auto a = pick(inputs, sides[0]), b = pick(inputs, sides[1]);
      Value swaps = isOutOfOrder(s, a, b, length, precedes);
      Value pair = indexOf(s, 1);
      Value rises =
          s.equals(s.both(pair, s.integerLike(pair, run / (2 * gap))), 0);
      Value takesFirst =
          s.differs(swaps, s.differs(rises, s.equals(indexOf(s, 2), 1)));
      SmallVector<Value> chosen;
      for (auto [first, second] : llvm::zip(a, b))
        chosen.push_back(s.select(takesFirst, first, second));
      return chosen;
    };
    tensors = generic.build(body).getResults();
  };
  for (int64_t run = 2; run <= width; run *= 2)
    for (int64_t gap = run / 2; gap > 0; gap /= 2)
      exchange(run, gap);

  for (Value &tensor : tensors)
    tensor = transposed(reshaped(sliced(reshaped(tensor, {rows, width}), {0, 0},
                                        {rows, length}, {1, 1}),
                                 shape),
                        order);
  return tensors;
}

Results StablehloLowering::lower(stablehlo::SortOp sort) {
  if (!haveOneShape(sort.getInputs()))
    return invalid("list of inputs");
  int64_t rank = std::ssize(shapeOf(sort.getInputs().front()));
  auto dim = static_cast<int64_t>(sort.getDimension());
  if (dim < -rank || dim >= rank)
    return invalid("dimension");
  Results results =
      sorted(operands(sort.getInputs()), (dim + rank) % rank,
             [&](const Scalars &s, ValueRange a, ValueRange b) {
               SmallVector<Value> arguments;
               for (auto [first, second] : llvm::zip(a, b))
                 arguments.append({first, second});
               return computeBody(s.builder, sort.getComparator(), arguments,
                                  s.builder.getI1Type())[0];
             });
  if (succeeded(results))
    results->pop_back();
  return results;
}

Results StablehloLowering::lower(chlo::TopKOp top) {
  Shape shape(shapeOf(top.getOperand()));
  if (shape.empty() || top.getK() > static_cast<uint64_t>(shape.back()))
    return invalid("k");
  Results results = sorted(
      {operand(top.getOperand())}, std::ssize(shape) - 1,
      [&](const Scalars &s, ValueRange a, ValueRange b) {
        return isGreater(s, getElementTypeOrSelf(top.getOperand()), a[0], b[0]);
      });
  if (failed(results))
    return failure();
  shape.back() = static_cast<int64_t>(top.getK());
  for (Value &result : *results)
    result = sliced(result, Shape(shape.size()), shape, Shape(shape.size(), 1));
  return results;
}

} // namespace tpuc

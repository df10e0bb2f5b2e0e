#include "compiler/import/stablehlo/Matrices.h"

#include "compiler/analysis/Dimensions.h"
#include "compiler/builders/GenericBuilder.h"

namespace tpuc {

/// Reads a batch of matrices, whose dimensions of length 1 are broadcast.
static AffineMap broadcastMap(const GenericBuilder &generic, Value tensor) {
  SmallVector<AffineExpr> indices(generic.identity().getResults());
  for (auto [index, extent] : llvm::zip(indices, shapeOf(tensor)))
    if (extent == 1)
      index = getAffineConstantExpr(0, tensor.getContext());
  return generic.mapOf(indices);
}

Value Matrices::reduce(std::optional<arith::AtomicRMWKind> combiner,
                       ArrayRef<int64_t> dims, ValueRange matrices,
                       Formula formula, Type element) const {
  element = element ? element : getElementTypeOrSelf(matrices[0]);
  Shape shape(shapeOf(matrices[0]));
  GenericBuilder generic(s.builder, s.location, shape);
  auto positions = llvm::map_to_vector(matrices, [&](Value tensor) {
    return generic.addInput(tensor, broadcastMap(generic, tensor));
  });
  if (combiner) {
    for (int64_t dim : dims)
      shape[dim] = 1;
    Value start = createSplat(
        s.builder, s.location, shape,
        arith::getIdentityValueAttr(*combiner, element, s.builder, s.location));
    generic.addOutput(start, broadcastMap(generic, start));
  } else {
    generic.addFreshOutput(element, generic.identity());
  }
  auto body = [&](OpBuilder &builder, ValueRange inputs, ValueRange totals) {
    Scalars inner(builder, s.location);
    auto elements = pick(inputs, positions);
    Value value = formula({inner, elements, inner.make<linalg::IndexOp>(1),
                           inner.make<linalg::IndexOp>(2)})
                      .value;
    if (combiner)
      value = arith::getReductionOp(*combiner, builder, s.location, totals[0],
                                    value);
    return SmallVector<Value>{value};
  };
  return generic.build(body).getResult(0);
}

Value Matrices::map(ValueRange matrices, Formula formula, Type element) const {
  return reduce(std::nullopt, {}, matrices, formula, element);
}

Value Matrices::zeros(ArrayRef<int64_t> shape, Type element) const {
  return createSplat(s.builder, s.location, shape,
                     s.builder.getZeroAttr(element));
}

Value Matrices::identity(ArrayRef<int64_t> shape) const {
  return map(zeros(shape, s.builder.getF32Type()), [](const Cell &x) {
    return x[0].like(0).unless(x.isInRow(x.column), x[0].like(1));
  });
}

Value Matrices::rowOf(Value matrices, Value i) const {
  return createSliceAt(s.builder, s.location, matrices, 1, i);
}

Value Matrices::columnOf(Value matrices, Value j) const {
  return createSliceAt(s.builder, s.location, matrices, 2, j);
}

SmallVector<Value> Matrices::repeat(int64_t count, ValueRange state,
                                    LoopBody body) const {
  if (count == 0 || productOf(shapeOf(state[0])) == 0)
    return state;
  auto loop =
      s.create<scf::ForOp>(s.index(0), s.index(count), s.index(1), state);
  OpBuilder::InsertionGuard guard(s.builder);
  s.builder.setInsertionPointToStart(loop.getBody());
  s.create<scf::YieldOp>(
      body(loop.getRegionIterArgs(), loop.getInductionVar()));
  return loop.getResults();
}

} // namespace tpuc

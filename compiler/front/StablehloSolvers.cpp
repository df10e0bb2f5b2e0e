/// Cholesky's factorization and triangular solves, by elimination: one trip of
/// a loop for each column, in f32 on the vector unit.

#include "compiler/front/StablehloLowering.h"

namespace tpuc {

using Results = StablehloLowering::Results;

static bool isSquare(ArrayRef<int64_t> shape) {
  return shape.size() >= 2 && shape.back() == shape[shape.size() - 2];
}

/// Reads a batch of matrices, whose dimensions of length 1 are broadcast.
static AffineMap broadcastMap(const GenericBuilder &generic, Value tensor) {
  SmallVector<AffineExpr> indices(generic.identity().getResults());
  for (auto [index, extent] : llvm::zip(indices, shapeOf(tensor)))
    if (extent == 1)
      index = getAffineConstantExpr(0, tensor.getContext());
  return generic.mapOf(indices);
}

/// Maps the elements of `tensors`, of which the first has the result's shape,
/// and the row and the column.
static Value mapMatrices(
    const Scalars &s, ValueRange tensors,
    function_ref<Value(const Scalars &, ValueRange, Value, Value)> function) {
  GenericBuilder generic(s.builder, s.location, shapeOf(tensors[0]));
  auto positions = llvm::map_to_vector(tensors, [&](Value tensor) {
    return generic.addInput(tensor, broadcastMap(generic, tensor));
  });
  generic.addFreshOutput(s.builder.getF32Type(), generic.identity());
  auto body = [&](OpBuilder &builder, ValueRange inputs, ValueRange) {
    Scalars inner(builder, s.location);
    return SmallVector<Value>{function(
        inner,
        llvm::map_to_vector(positions, [&](size_t i) { return inputs[i]; }),
        inner.make<linalg::IndexOp>(1), inner.make<linalg::IndexOp>(2))};
  };
  return generic.build(body).getResult(0);
}

/// Applies `step(matrices, i)` for each row i in turn.
static Value eliminate(const Scalars &s, Value matrices,
                       function_ref<Value(Value, Value)> step) {
  auto loop =
      scf::ForOp::create(s.builder, s.location, s.index(0),
                         s.index(shapeOf(matrices)[1]), s.index(1), matrices);
  OpBuilder::InsertionGuard guard(s.builder);
  s.builder.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(s.builder, s.location,
                       step(loop.getRegionIterArg(0), loop.getInductionVar()));
  return loop.getResult(0);
}

static Value converted(const Scalars &s, Value tensor, Type element) {
  return createMap(s.builder, s.location, shapeOf(tensor), element, tensor,
                   [&](OpBuilder &inner, ValueRange x) {
                     return convertElement(Scalars(inner, s.location), x[0],
                                           x[0].getType(), element);
                   });
}

Value StablehloLowering::asMatrices(Value tensor) {
  ArrayRef<int64_t> shape = shapeOf(tensor);
  return converted(Scalars(builder, location),
                   reshaped(tensor, {productOf(shape.drop_back(2)),
                                     shape[shape.size() - 2], shape.back()}),
                   builder.getF32Type());
}

Value StablehloLowering::fromMatrices(Value matrices, Value model) {
  return reshaped(converted(Scalars(builder, location), matrices,
                            getElementTypeOrSelf(model)),
                  shapeOf(model));
}

/// Works on the upper triangle, whose rows are contiguous. The other triangle
/// of the result is zero; a matrix that is not positive definite gives NaNs.
Results StablehloLowering::lower(stablehlo::CholeskyOp cholesky) {
  Value input = operand(cholesky.getA());
  if (!isSquare(shapeOf(input)))
    return invalid("matrix");
  if (productOf(shapeOf(input)) == 0)
    return one(input);
  auto oriented = [&](Value matrices) {
    return cholesky.getLower() ? transposed(matrices, {0, 2, 1}) : matrices;
  };
  Scalars s(builder, location);
  Value upper =
      eliminate(s, oriented(asMatrices(input)), [&](Value a, Value i) {
        Value row = createSliceAt(builder, location, a, 1, i);
        Value factors = mapMatrices(
            s, {row, createSliceAt(builder, location, row, 2, i)},
            [](const Scalars &e, ValueRange x, Value, Value) {
              return e.make<arith::DivFOp>(x[0], e.make<math::SqrtOp>(x[1]));
            });
        return mapMatrices(
            s, {a, factors, transposed(factors, {0, 2, 1})},
            [&](const Scalars &e, ValueRange x, Value r, Value c) {
              Value rest = e.make<arith::SubFOp>(
                  x[0], e.make<arith::MulFOp>(x[1], x[2]));
              Value next = e.select(e.less(r, i), x[0],
                                    e.select(e.less(i, r), rest, x[1]));
              return e.select(e.less(c, r), e.like(next, 0), next);
            });
      });
  return one(fromMatrices(oriented(upper), input));
}

Results StablehloLowering::lower(stablehlo::TriangularSolveOp solve) {
  Value a = operand(solve.getA()), b = operand(solve.getB());
  bool left = solve.getLeftSide();
  ArrayRef<int64_t> shape = shapeOf(b);
  if (!isSquare(shapeOf(a)) || shape.size() != shapeOf(a).size() ||
      shape.drop_back(2) != shapeOf(a).drop_back(2) ||
      shape[shape.size() - (left ? 2 : 1)] != shapeOf(a).back())
    return invalid("pair of operand shapes");
  StringRef kind = solve.getTransposeA().getValue();
  if (!llvm::is_contained({"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}, kind))
    return invalid("transpose_a");
  if (productOf(shape) == 0)
    return one(b);

  // Everything becomes L X = B, with the columns of L as rows in memory.
  bool transposes = (kind != "NO_TRANSPOSE") == left;
  Shape backwards = solve.getLower() == transposes ? Shape{1, 2} : Shape();
  auto turned = [&](Value matrices, bool turns) {
    return turns ? transposed(matrices, {0, 2, 1}) : matrices;
  };
  auto flipped = [&](Value matrices) {
    return reversed(matrices, ArrayRef(backwards).take_front());
  };
  Value columns = reversed(turned(asMatrices(a), !transposes), backwards);
  Scalars s(builder, location);
  auto step = [&](Value rest, Value i) {
    Value column = createSliceAt(builder, location, columns, 1, i);
    Value solved = createSliceAt(builder, location, rest, 1, i);
    if (!solve.getUnitDiagonal())
      solved = mapMatrices(
          s, {solved, createSliceAt(builder, location, column, 2, i)},
          [](const Scalars &e, ValueRange x, Value, Value) {
            return e.make<arith::DivFOp>(x[0], x[1]);
          });
    return mapMatrices(s, {rest, solved, transposed(column, {0, 2, 1})},
                       [&](const Scalars &e, ValueRange x, Value r, Value) {
                         Value less = e.make<arith::SubFOp>(
                             x[0], e.make<arith::MulFOp>(x[1], x[2]));
                         return e.select(e.less(r, i), x[0],
                                         e.select(e.less(i, r), less, x[1]));
                       });
  };
  Value solution = eliminate(s, flipped(turned(asMatrices(b), !left)), step);
  return one(fromMatrices(turned(flipped(solution), !left), b));
}

} // namespace tpuc

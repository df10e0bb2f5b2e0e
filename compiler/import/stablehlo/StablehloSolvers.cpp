/// Cholesky's factorization and triangular solves, by elimination: one trip of
/// a loop for each column, in f32 on the vector unit.

#include "compiler/import/stablehlo/Matrices.h"
#include "compiler/import/stablehlo/StablehloLowering.h"

namespace tpuc {

using Results = StablehloLowering::Results;

Value StablehloLowering::asMatrices(Value tensor) {
  ArrayRef<int64_t> shape = shapeOf(tensor);
  Shape batched = {productOf(shape.drop_back(2)), shape[shape.size() - 2],
                   shape.back()};
  return converted(reshaped(tensor, batched), getElementTypeOrSelf(tensor),
                   builder.getF32Type());
}

Value StablehloLowering::fromMatrices(Value matrices, ArrayRef<int64_t> shape) {
  Type from = getElementTypeOrSelf(matrices);
  return reshaped(converted(matrices, from, resultElement()), shape);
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
  Matrices m(builder, location);
  auto eliminate = [&](ValueRange state, Value i) {
    Value a = state[0], row = m.rowOf(a, i);
    Value factors = m.map({row, m.columnOf(row, i)},
                          [](const Cell &x) { return x[0] / x[1].sqrt(); });
    return SmallVector<Value>{
        m.map({a, factors, transposed(factors, {0, 2, 1})}, [&](const Cell &x) {
          return x[1]
              .unless(x.isAbove(i), x[0])
              .unless(x.isBelow(i), x[0] - x[1] * x[2])
              .unless(x.isBelow(x.column), x[0].like(0));
        })};
  };
  Value upper = m.repeat(shapeOf(input).back(), oriented(asMatrices(input)),
                         eliminate)[0];
  return one(fromMatrices(oriented(upper), shapeOf(input)));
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
  Matrices m(builder, location);
  auto eliminate = [&](ValueRange state, Value i) {
    Value rest = state[0], solved = m.rowOf(rest, i);
    Value column = m.rowOf(columns, i);
    if (!solve.getUnitDiagonal())
      solved = m.map({solved, m.columnOf(column, i)},
                     [](const Cell &x) { return x[0] / x[1]; });
    return SmallVector<Value>{m.map(
        {rest, solved, transposed(column, {0, 2, 1})}, [&](const Cell &x) {
          return x[1]
              .unless(x.isAbove(i), x[0])
              .unless(x.isBelow(i), x[0] - x[1] * x[2]);
        })};
  };
  Value solution = m.repeat(
      shapeOf(a).back(), flipped(turned(asMatrices(b), !left)), eliminate)[0];
  return one(fromMatrices(turned(flipped(solution), !left), shape));
}

} // namespace tpuc

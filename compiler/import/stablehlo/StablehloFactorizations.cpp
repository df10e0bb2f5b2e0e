/// The custom calls for LU and QR that JAX writes for a TPU. They take one trip
/// of a loop for each column, in f32 on the vector unit, and store their
/// factors as LAPACK's getrf, geqrf and orgqr do.

#include "compiler/import/stablehlo/Matrices.h"
#include "compiler/import/stablehlo/StablehloLowering.h"

namespace tpuc {

using Lowering = StablehloLowering;
using Results = Lowering::Results;
using Combine = arith::AtomicRMWKind;
using Predicate = Real::Predicate;

/// The dimension along which `Matrices::reduce` goes down each column.
static constexpr int64_t down = 1;

const std::map<StringRef, Lowering::Method> &Lowering::factorizations() {
  static const std::map<StringRef, Method> methods = {
      {"Eigh", &Lowering::diagonalize},
      {"LuDecomposition", &Lowering::decomposeLu},
      {"ProductOfElementaryHouseholderReflectors",
       &Lowering::multiplyReflectors},
      {"Qr", &Lowering::decomposeQr}};
  return methods;
}

Results Lowering::factorize(Method method) {
  if (op->getNumOperands() == 0 || op->getNumResults() == 0 ||
      shapeOf(op->getOperand(0)).size() < 2 ||
      !isa<FloatType>(resultElement()) ||
      getElementTypeOrSelf(op->getOperand(0)) != resultElement())
    return invalid("signature; it takes and gives matrices of floats");
  return (this->*method)(operand(op->getOperand(0)));
}

/// The shape of one vector for each matrix of a batch.
static Shape vectorsFor(Value matrices, int64_t length) {
  Shape shape(shapeOf(matrices).drop_back(2));
  shape.push_back(length);
  return shape;
}

/// Extracts from each matrix the row that `numbers` names. The number differs
/// between the matrices of a batch, so this uses a mask and a sum, not a slice.
static Value pickRow(const Matrices &m, Value matrices, Value numbers) {
  bool isReal = isa<FloatType>(getElementTypeOrSelf(matrices));
  return m.reduce(isReal ? Combine::addf : Combine::addi, down,
                  {matrices, numbers}, [](const Cell &x) {
                    return x[0].like(0).unless(x.isInRow(x.index(1)), x[0]);
                  });
}

/// The value of a cell after row `j` and the pivot row are swapped. `x` holds
/// the elements of the matrix, of row `j` and of the pivot row, and then the
/// pivot row's number.
static Real afterSwap(const Cell &x, Value j) {
  return x[0].unless(x.isInRow(x.index(3)), x[1]).unless(x.isInRow(j), x[2]);
}

/// The first row from `j` down with the column's largest magnitude, or `j` if
/// there is a NaN.
static Value findPivot(const Matrices &m, Value column, Value j) {
  Value largest = m.reduce(Combine::maximumf, down, column, [&](const Cell &x) {
    return x[0].abs().unless(x.isAbove(j), x[0].like(0));
  });
  return m.reduce(
      Combine::mins, down, {column, largest},
      [&](const Cell &x) {
        Value isSmaller = x.s.make<arith::CmpFOp>(Predicate::OLT,
                                                  x[0].abs().value, x[1].value);
        Real row = x.integer(x.row);
        return row.unless(x.s.either(x.isAbove(j), isSmaller),
                          row.like(INT32_MAX));
      },
      m.s.builder.getI32Type());
}

/// Gaussian elimination with partial pivoting. It gives L and U in one matrix,
/// the pivot row of each column, and the permutation that all those swaps make.
Results Lowering::decomposeLu(Value input) {
  Value start = asMatrices(input);
  int64_t batch = shapeOf(start)[0], rows = shapeOf(start)[1];
  int64_t trips = std::min(rows, shapeOf(start)[2]);
  Matrices m(builder, location);
  auto body = [&](ValueRange state, Value j) -> SmallVector<Value> {
    Value a = state[0], swaps = state[1], order = state[2];
    Value column = m.columnOf(a, j), number = findPivot(m, column, j);
    Value oldRow = m.rowOf(a, j), newRow = pickRow(m, a, number);
    // Below a pivot of zero there are only zeros, and they stay.
    Value multipliers =
        m.map({column, m.columnOf(oldRow, j), m.columnOf(newRow, j), number},
              [&](const Cell &x) {
                return afterSwap(x, j) /
                       x[2].unless(x[2].is(Predicate::OEQ, 0), x[2].like(1));
              });
    return {
        m.map({a, oldRow, newRow, number, multipliers},
              [&](const Cell &x) {
                Real kept = afterSwap(x, j);
                return kept.unless(
                    x.isBelow(j),
                    kept.unless(x.isInColumn(j), x[4])
                        .unless(x.isRightOf(j), kept - x[4] * x[2]));
              }),
        m.map({swaps, number},
              [&](const Cell &x) { return x[0].unless(x.isInRow(j), x[1]); }),
        m.map({order, m.rowOf(order, j), pickRow(m, order, number), number},
              [&](const Cell &x) { return afterSwap(x, j); })};
  };
  Type integer = builder.getI32Type();
  SmallVector<Value> last =
      m.repeat(trips,
               {start, m.zeros({batch, trips, 1}, integer),
                m.map(m.zeros({batch, rows, 1}, integer),
                      [](const Cell &x) { return x.integer(x.row); })},
               body);
  return SmallVector<Value>{fromMatrices(last[0], shapeOf(input)),
                            reshaped(last[1], vectorsFor(input, trips)),
                            reshaped(last[2], vectorsFor(input, rows))};
}

/// Multiplies by Householder's reflector I - tau v v^T from the left. `v` is 0
/// above row `j`, 1 in it, and `tail` below it.
static Value reflect(const Matrices &m, Value matrices, Value tail, Value tau,
                     Value j) {
  auto vectorAt = [&](const Cell &x) {
    return x[1].unless(x.isInRow(j), x[1].like(1));
  };
  Value overlaps =
      m.reduce(Combine::addf, down, {matrices, tail}, [&](const Cell &x) {
        return (x[0] * vectorAt(x)).unless(x.isAbove(j), x[0].like(0));
      });
  return m.map({matrices, tail, overlaps, tau}, [&](const Cell &x) {
    return (x[0] - vectorAt(x) * x[3] * x[2]).unless(x.isAbove(j), x[0]);
  });
}

/// Gives R, with the reflectors' tails below its diagonal, and their taus.
Results Lowering::decomposeQr(Value input) {
  Value start = asMatrices(input);
  int64_t trips = std::min(shapeOf(start)[1], shapeOf(start)[2]);
  Matrices m(builder, location);
  auto body = [&](ValueRange state, Value j) -> SmallVector<Value> {
    Value a = state[0], column = m.columnOf(a, j), head = m.rowOf(column, j);
    // The norm is taken relative to the largest element, so that no square
    // overflows or vanishes.
    Value largestBelow =
        m.reduce(Combine::maximumf, down, column, [&](const Cell &x) {
          return x[0].like(0).unless(x.isBelow(j), x[0].abs());
        });
    auto scaleAt = [](const Cell &x) {
      return x[1].abs().apply<arith::MaximumFOp>(x[2]);
    };
    Value squares = m.reduce(
        Combine::addf, down, {column, head, largestBelow}, [&](const Cell &x) {
          Real part = x[0] / scaleAt(x);
          return (part * part).unless(x.isAbove(j), part.like(0));
        });
    // A column with nothing below its head needs no reflection.
    auto isDone = [](const Cell &x) { return x[2].is(Predicate::OEQ, 0); };
    Value diagonal = m.map({squares, head, largestBelow}, [&](const Cell &x) {
      return (x[0].sqrt() * scaleAt(x))
          .withSignOf(-x[1])
          .unless(isDone(x), x[1]);
    });
    Value tau = m.map({diagonal, head, largestBelow}, [&](const Cell &x) {
      return (-(x[1] / x[0]) + 1).unless(isDone(x), x[0].like(0));
    });
    Value tail =
        m.map({column, diagonal, largestBelow, tau}, [&](const Cell &x) {
          return (-(x[0] / x[1]) / x[3]).unless(isDone(x), x[0].like(0));
        });
    return {
        m.map({a, reflect(m, a, tail, tau, j), tail, diagonal},
              [&](const Cell &x) {
                return x[0]
                    .unless(x.isRightOf(j), x[1])
                    .unless(x.isInColumn(j), x[0].unless(x.isBelow(j), x[2])
                                                 .unless(x.isInRow(j), x[3]));
              }),
        m.map({state[1], tau},
              [&](const Cell &x) { return x[0].unless(x.isInRow(j), x[1]); })};
  };
  SmallVector<Value> last = m.repeat(
      trips,
      {start, m.zeros({shapeOf(start)[0], trips, 1}, builder.getF32Type())},
      body);
  return SmallVector<Value>{fromMatrices(last[0], shapeOf(input)),
                            fromMatrices(last[1], vectorsFor(input, trips))};
}

/// Gives Q from what `decomposeQr` leaves, by applying the reflectors to the
/// identity, the last one first.
Results Lowering::multiplyReflectors(Value input) {
  Value tails = asMatrices(input);
  Value taus = op->getNumOperands() > 1 ? operand(op->getOperand(1)) : Value();
  int64_t trips = taus && !shapeOf(taus).empty() ? shapeOf(taus).back() : -1;
  if (trips < 0 || getElementTypeOrSelf(taus) != resultElement() ||
      Shape(shapeOf(taus)) != vectorsFor(input, trips) ||
      trips > std::min(shapeOf(tails)[1], shapeOf(tails)[2]))
    return invalid("list of taus");
  taus = asMatrices(reshaped(taus, {shapeOf(tails)[0], trips, 1}));
  Matrices m(builder, location);
  auto body = [&](ValueRange state, Value trip) -> SmallVector<Value> {
    Value j = m.s.sub(m.s.index(trips - 1), trip);
    return {reflect(m, state[0], m.columnOf(tails, j), m.rowOf(taus, j), j)};
  };
  return one(fromMatrices(m.repeat(trips, m.identity(shapeOf(tails)), body)[0],
                          shapeOf(input)));
}

} // namespace tpuc

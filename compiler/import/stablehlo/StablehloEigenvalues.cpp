/// The custom call for the eigenvalues of symmetric matrices, by Jacobi's
/// method in f32 on the vector unit. A rotation of two rows and the same two
/// columns makes their shared element zero. A round rotates n/2 pairs at once,
/// a sweep of n - 1 rounds meets every pair, and sweeps go on until next to
/// nothing is left off the diagonal.

#include "compiler/import/stablehlo/Matrices.h"
#include "compiler/import/stablehlo/StablehloLowering.h"

namespace tpuc {
namespace {

using Results = StablehloLowering::Results;
using Combine = arith::AtomicRMWKind;
using Predicate = Real::Predicate;

struct JacobiOptions {
  int64_t lower = 0, sorts = 0, maxSweeps = 0;
  double tolerance = 0;

  /// From the call's `backend_config`, such as "1,1,100,1e-6".
  static std::optional<JacobiOptions> of(Operation *call) {
    auto text = call->getAttrOfType<StringAttr>("backend_config");
    SmallVector<StringRef> fields;
    if (text)
      text.strref().split(fields, ',');
    JacobiOptions options;
    if (fields.size() != 4 || fields[0].getAsInteger(10, options.lower) ||
        fields[1].getAsInteger(10, options.sorts) ||
        fields[2].getAsInteger(10, options.maxSweeps) ||
        fields[3].getAsDouble(options.tolerance))
      return std::nullopt;
    return options;
  }
};

/// Whether, in some matrix, the norm of what is off the diagonal is above
/// `tolerance` times the diagonal's. A matrix with a NaN never asks for more.
Value needsSweep(const Matrices &m, Value matrices, double tolerance) {
  Value excess = m.reduce(Combine::addf, {1, 2}, matrices, [&](const Cell &x) {
    Real square = x[0] * x[0];
    return square.unless(x.isInRow(x.column),
                         square * -(tolerance * tolerance));
  });
  Value any = m.reduce(Combine::maximumf, 0, excess, [](const Cell &x) {
    return x[0].like(0).unless(x[0].is(Predicate::OGT, 0), x[0]);
  });
  Value largest =
      m.s.make<tensor::ExtractOp>(any, SmallVector<Value>(3, m.s.index(0)));
  return Real{&m.s, largest}.is(Predicate::OGT, 0);
}

/// Applies `sweep` to the matrices and their eigenvectors until the matrices
/// are diagonal within the tolerance, or the limit on sweeps is reached.
SmallVector<Value>
sweepUntilDiagonal(const Matrices &m, const JacobiOptions &options,
                   ValueRange state,
                   function_ref<SmallVector<Value>(ValueRange)> sweep) {
  const Scalars &s = m.s;
  auto test = [&](OpBuilder &, Location, ValueRange now) {
    s.create<scf::ConditionOp>(
        s.both(needsSweep(m, now[0], options.tolerance),
               s.less(now[2], s.index(options.maxSweeps))),
        now);
  };
  auto body = [&](OpBuilder &, Location, ValueRange now) {
    SmallVector<Value> next = sweep(now.drop_back());
    next.push_back(s.add(now[2], 1));
    s.create<scf::YieldOp>(next);
  };
  SmallVector<Value> counted = {state[0], state[1], s.index(0)};
  return s
      .create<scf::WhileOp>(ValueRange(counted).getTypes(), counted, test, body)
      .getResults()
      .drop_back();
}

} // namespace

/// Each index is paired with its mirror image, so a reversed view holds the
/// partners. Then all indices but the first move on by one place, as the
/// players of a round-robin tournament do. After n - 1 rounds they are back.
SmallVector<Value> StablehloLowering::rotatePairs(Value matrices,
                                                  Value vectors) {
  Matrices m(builder, location);
  int64_t batch = shapeOf(matrices)[0], size = shapeOf(matrices)[1];
  AffineExpr b = builder.getAffineDimExpr(0), i = builder.getAffineDimExpr(1);
  AffineExpr partner = size - 1 - i;
  auto along = [&](AffineExpr row, AffineExpr column) {
    return copyThrough(matrices, {batch, size, 1}, {b, row, column});
  };
  Value own = along(i, i), shared = along(i, partner);

  // Partners get opposite angles, of at most 45 degrees.
  Value tangent = m.map(
      {own, along(partner, partner), shared, along(partner, i)},
      [&](const Cell &x) {
        Real twiceShared = x[2] + x[3], cotangent = (x[1] - x[0]) / twiceShared;
        Real t =
            (cotangent.abs() + (cotangent * cotangent + 1).sqrt()).inverse();
        Real side =
            t.like(-1).unless(x.isAbove(x.s.index(size / 2)), t.like(1));
        return t
            .withSignOf(cotangent.unless(cotangent.is(Predicate::OEQ, 0), side))
            .unless(twiceShared.is(Predicate::OEQ, 0), t.like(0));
      });
  Value sine = m.map(
      tangent, [](const Cell &x) { return x[0] / (x[0] * x[0] + 1).sqrt(); });
  Value halfTangent = m.map(tangent, [](const Cell &x) {
    return x[0] / ((x[0] * x[0] + 1).sqrt() + 1);
  });
  // Rutishauser's form adds a small correction, and so keeps lengths better
  // than a product with a cosine that rounds to 1.
  auto rotated = [&](Value tensor, int64_t dim) {
    auto turned = [&](Value v) {
      return dim == 1 ? v : reshaped(v, {batch, 1, size});
    };
    return m.map(
        {tensor, reversed(tensor, dim), turned(sine), turned(halfTangent)},
        [](const Cell &x) { return x[0] - x[2] * (x[1] + x[3] * x[0]); });
  };
  Value diagonal = m.map({own, tangent, shared},
                         [](const Cell &x) { return x[0] - x[1] * x[2]; });
  Value next =
      m.map({rotated(rotated(matrices, 1), 2), diagonal}, [&](const Cell &x) {
        Value mirror = x.s.sub(x.s.index(size - 1), x.column);
        return x[0]
            .unless(x.isInRow(x.column), x[1])
            .unless(x.isInRow(mirror), x[0].like(0));
      });

  auto movedOn = [&](Value tensor, int64_t dim) -> Value {
    auto part = [&](int64_t start, int64_t length) {
      Shape starts(3), sizes(shapeOf(tensor));
      starts[dim] = start;
      sizes[dim] = length;
      return sliced(tensor, starts, sizes, {1, 1, 1});
    };
    if (size == 2)
      return tensor;
    return tensor::ConcatOp::create(
        builder, location, dim,
        ValueRange{part(0, 1), part(size - 1, 1), part(1, size - 2)});
  };
  return {movedOn(movedOn(next, 1), 2), movedOn(rotated(vectors, 2), 2)};
}

/// Gives the eigenvectors as columns, and the eigenvalues. A matrix that is not
/// finite gives NaNs.
Results StablehloLowering::diagonalize(Value input) {
  std::optional<JacobiOptions> options = JacobiOptions::of(op);
  ArrayRef<int64_t> shape = shapeOf(input);
  if (!options || !isSquare(shape))
    return invalid(options ? "matrix" : "backend_config");
  if (productOf(shape) == 0)
    return SmallVector<Value>{
        input,
        createEmpty(builder, location, shape.drop_back(), resultElement())};

  // Scale each matrix so that its largest element is 1. Its squares then cannot
  // overflow.
  Matrices m(builder, location);
  Value a = asMatrices(input);
  int64_t batch = shapeOf(a)[0], size = shape.back();
  a = m.map({a, transposed(a, {0, 2, 1})}, [&](const Cell &x) {
    return x[0].unless(
        options->lower ? x.isAbove(x.column) : x.isBelow(x.column), x[1]);
  });
  Value scale = m.reduce(Combine::maximumf, {1, 2}, a,
                         [](const Cell &x) { return x[0].abs(); });
  a = m.map({a, scale}, [](const Cell &x) {
    return (x[0] / x[1]).unless(x[1].is(Predicate::OEQ, 0), x[0]);
  });
  // An odd size gets a row and a column of zeros, which no rotation touches.
  a = padded(a, m.zeros({}, builder.getF32Type()),
             {{0, 0, 0}, {0, size % 2, size % 2}, {0, 0, 0}});
  SmallVector<Value> last = sweepUntilDiagonal(
      m, *options, {a, m.identity(shapeOf(a))}, [&](ValueRange state) {
        return m.repeat(shapeOf(a)[1] - 1, state, [&](ValueRange now, Value) {
          return rotatePairs(now[0], now[1]);
        });
      });

  // Each row of `values` holds all the eigenvalues, so that one sort of the
  // rows moves the vectors with them.
  Shape square = {batch, size, size};
  auto cut = [&](Value tensor, ArrayRef<int64_t> sizes) {
    return sliced(tensor, {0, 0, 0}, sizes, {1, 1, 1});
  };
  AffineExpr column = builder.getAffineDimExpr(2);
  Value values =
      m.map({copyThrough(cut(last[0], square), square,
                         {builder.getAffineDimExpr(0), column, column}),
             scale},
            [](const Cell &x) { return x[0] * x[1]; });
  Value vectors = m.map({cut(last[1], square), scale}, [](const Cell &x) {
    return x[0].like(NAN).unless(x[1].isBelow(HUGE_VAL), x[0]);
  });
  if (options->sorts) {
    Results ordered =
        sorted({values, vectors}, 2,
               [](const Scalars &s, ValueRange first, ValueRange second) {
                 return isGreater(s, first[0].getType(), second[0], first[0]);
               });
    if (failed(ordered))
      return failure();
    values = (*ordered)[0];
    vectors = (*ordered)[1];
  }
  return SmallVector<Value>{
      fromMatrices(vectors, shape),
      fromMatrices(cut(values, {batch, 1, size}), shape.drop_back())};
}

} // namespace tpuc

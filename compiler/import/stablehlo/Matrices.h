#pragma once

/// Linear algebra on the vector unit. Every tensor here is a batch of matrices,
/// `[batch, rows, columns]`. A row, a column or a number is a matrix whose
/// other dimensions have length 1, and is broadcast where it meets a larger
/// one.

#include "compiler/builders/Real.h"

namespace tpuc {

inline bool isSquare(ArrayRef<int64_t> shape) {
  return shape.size() >= 2 && shape.back() == shape[shape.size() - 2];
}

/// One position in a matrix, with the element of each input matrix there.
struct Cell {
  const Scalars &s;
  ValueRange elements;
  Value row, column;

  Real operator[](size_t matrix) const { return {&s, elements[matrix]}; }
  /// For a matrix of integers.
  Value index(size_t matrix) const {
    return s.make<arith::IndexCastOp>(row.getType(), elements[matrix]);
  }
  /// An index as an element of such a matrix.
  Real integer(Value index) const {
    return {&s, s.make<arith::IndexCastOp>(s.builder.getI32Type(), index)};
  }

  Value isInRow(Value i) const { return isSame(row, i); }
  Value isAbove(Value i) const { return s.less(row, i); }
  Value isBelow(Value i) const { return s.less(i, row); }
  Value isInColumn(Value j) const { return isSame(column, j); }
  Value isRightOf(Value j) const { return s.less(j, column); }

private:
  Value isSame(Value a, Value b) const {
    return s.make<arith::CmpIOp>(arith::CmpIPredicate::eq, a, b);
  }
};

class Matrices {
public:
  using Formula = function_ref<Real(const Cell &)>;
  using LoopBody = function_ref<SmallVector<Value>(ValueRange state, Value i)>;

  Matrices(OpBuilder &builder, Location location) : s(builder, location) {}

  /// The result has the shape of the first of `matrices`, and by default its
  /// element type too.
  Value map(ValueRange matrices, Formula formula, Type element = {}) const;
  /// Combines what `map` would give along `dims`, which keep a length of 1.
  /// Without a combiner, this is `map`.
  Value reduce(std::optional<arith::AtomicRMWKind> combiner,
               ArrayRef<int64_t> dims, ValueRange matrices, Formula formula,
               Type element = {}) const;

  Value zeros(ArrayRef<int64_t> shape, Type element) const;
  Value identity(ArrayRef<int64_t> shape) const;
  Value rowOf(Value matrices, Value i) const;
  Value columnOf(Value matrices, Value j) const;

  /// Builds a loop of `count` trips that starts from `state`, and returns the
  /// final state.
  SmallVector<Value> repeat(int64_t count, ValueRange state,
                            LoopBody body) const;

  Scalars s;
};

} // namespace tpuc

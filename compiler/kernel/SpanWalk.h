#pragma once

#include "compiler/builders/Scalars.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {

/// Builds the scalar code that walks the grid of a kernel with a kernel.span.
/// Each row of such a grid has its own number of steps.
///
/// A place in the walk is a list of values: the grid index, and after it the
/// row's span, its number of steps and how many rows the core has done before.
/// Cores divide the parallel dimensions as they do in any other grid.
class SpanWalk {
public:
  /// `prefetched` are the blocks that the span may read.
  SpanWalk(const Scalars &s, kernel::FuncOp function, kernel::SpanOp span,
           ValueRange prefetched);

  /// How many rows this core has, if that is positive.
  Value rowCount() const { return rows; }
  SmallVector<Value> startOfRow(Value row) const;
  /// After the core's last step, this gives some valid place.
  SmallVector<Value> next(ArrayRef<Value> place) const;

  /// The first element of the row's span, and its end.
  ArrayRef<Value> spanAt(ArrayRef<Value> place) const {
    return place.slice(grid.size(), 2);
  }
  Value stepsInRow(ArrayRef<Value> place) const {
    return place[grid.size() + 2];
  }
  /// A lower bound of the steps that remain, which is 0 only if none does.
  Value stepsAfter(ArrayRef<Value> place) const;

private:
  const Scalars &s;
  kernel::SpanOp span;
  SmallVector<Value> prefetched;
  ArrayRef<int64_t> grid;
  Value firstRow, rows;
};

} // namespace tpuc

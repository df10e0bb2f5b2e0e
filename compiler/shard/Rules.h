#pragma once

#include "compiler/ir/Machine.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc::shard {

/// How an op's work can be shared out. A factor is one of its loops: when that
/// is split, so are the dimensions that are tied to it. All others stay whole.
struct Rule {
  struct Factor {
    int64_t size = 1;
    /// It is only the major part of some dimension, so splits must divide it.
    bool mustDivide = false;
    /// Each chip then has a partial result.
    bool reduces = false;
  };

  /// An op that is not known, or not valid, gets no factors.
  static Rule of(Operation *op);
  /// For a tensor that is passed on as it is.
  static Rule identity(ArrayRef<int64_t> shape);

  SmallVector<Factor, 4> factors;
  /// For each operand, and then each result: its dimensions' factors, or -1.
  SmallVector<Shape, 3> ties;
  /// The op that combines partial results.
  StringRef combiner = "add";
};

/// The dimension numbers of a gather or a scatter, under one set of names.
struct Indexing {
  static Indexing of(Operation *op);

  /// Those of the result or the updates that run along a slice.
  ArrayRef<int64_t> windowDims;
  /// Of the operand.
  ArrayRef<int64_t> collapsedDims, batchingDims, indexedDims;
  ArrayRef<int64_t> indexBatchingDims;
  int64_t vectorDim = 0;
};

/// Whether all its elements are known to be this number.
bool isFilledWith(Value tensor, int number);

} // namespace tpuc::shard

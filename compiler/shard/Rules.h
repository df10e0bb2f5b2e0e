#pragma once

#include "compiler/ir/Machine.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc::shard {

/// Says how an op's work can be divided among chips.
///
/// A factor is an iteration dimension of the op, like a letter of an einsum.
/// Each dimension of each tensor is tied to at most one factor. Sharding a
/// factor shards all the dimensions that are tied to it, and a dimension that
/// is tied to none cannot be sharded while the op runs.
///
/// The matmul `c[m, n] = a[m, k] * b[k, n]` has three factors:
///
///   factors = {m, n, k}
///   ties    = {a: [0, 2], b: [2, 1], c: [0, 1]}
///
/// Sharding m gives each chip some rows of a and of c, and needs all of b. The
/// factor k `reduces`: sharding it gives each chip a partial sum of all of c.
struct Rule {
  struct Factor {
    int64_t size = 1;
    /// The factor is only the major part of some dimension, as in a reshape of
    /// [8, 64] to [512]. Padding would misalign the tensors, so the number of
    /// shards must divide `size`.
    bool mustDivide = false;
    /// The op reduces over this factor, so sharding it leaves each chip with a
    /// partial result.
    bool reduces = false;
  };

  /// An unknown or invalid op gets no factors, so every chip runs all of it.
  static Rule of(Operation *op);
  /// The rule for passing a tensor on unchanged.
  static Rule identity(ArrayRef<int64_t> shape);

  SmallVector<Factor, 4> factors;
  /// For each operand and then each result, the factor that each of its
  /// dimensions is tied to, or -1.
  SmallVector<Shape, 3> ties;
  /// The op that combines partial results.
  StringRef combiner = "add";
};

/// An op's operands and then its results, in the order of a rule's `ties`.
SmallVector<Value> tensorsOf(Operation *op);

/// Whether every element of `tensor` is known to equal `number`.
bool isFilledWith(Value tensor, int number);

} // namespace tpuc::shard

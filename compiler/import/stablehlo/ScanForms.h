#pragma once

/// StableHLO has no op for a scan. These find the forms that stand for one.

#include "compiler/ir/Machine.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc {

/// There, an op cannot become a kernel of its own.
bool isInCustomKernel(Operation *op);

/// A window that takes each element with all before it along one dimension, or
/// all after it if it is `reverse`, as JAX and our importer write `cumsum`.
struct RunningWindow {
  int64_t dim;
  bool reverse;

  static std::optional<RunningWindow> of(stablehlo::ReduceWindowOp window);
};

/// Whether a reduction's body only chooses among its arguments, as that of
/// `argmax` does.
bool onlySelects(Region &body);

/// The recursion into which JAX unrolls `lax.associative_scan`. With `f` for
/// the combiner, and each name for a tuple of tensors, it is:
///
///   scan(x) = interleave(concatenate(x[:1], f(odd, x[2::2])), odd)
///       where odd = scan(f(x[:-1:2], x[1::2]))
///
/// Every level is checked to apply the same elementwise `f`.
struct UnrolledScan {
  int64_t dim = 0;
  /// The tensors that the result depends on. It is the scan of the first.
  SmallVector<Value> inputs;
  /// For each input, the outermost level's result of `f`.
  SmallVector<Value> combined;
  /// The slices that `combined` are computed from, each with its place among
  /// the arguments of `f`: the number of its input, and whether it is the later
  /// one.
  DenseMap<Value, std::pair<size_t, bool>> arguments;

  static std::optional<UnrolledScan> endingAt(Operation *op);
};

/// Whether the op converts one float type to another. PyTorch computes on
/// 16-bit floats in f32, and a kernel can do those conversions itself.
bool convertsFloats(Operation *op);
/// If a result of f32 is only converted to another float, this gives it that
/// type, which leaves the conversion with nothing to do. Returns its element
/// type, without a sign.
Type absorbConversion(Value result);

/// The constant that fills a tensor of StableHLO, or null.
TypedAttr findStablehloSplat(Value tensor);

} // namespace tpuc

#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The generics that handle attention's scores, or anything of their size that
/// is computed from them. In a training step those are the scores, the weights
/// and the gradients of both:
///
///     q @ k -> s -> exp(s - max) -> p -> p @ v
///              |                    |-> p @ do
///              '-> max              v
///     do @ v ----------------> dp -> ds -> ds @ k
///                                     '--> ds @ q
///
/// The producers are the two products on the left, and what is computed element
/// by element. The reducers are the maximum, and the products on the right.
struct Scores {
  /// Both are in program order.
  SmallVector<linalg::GenericOp> producers, reducers;
  /// Where other ops need a producer's result.
  SmallVector<OpOperand *> escapes;

  /// Those around a product whose result is larger than its factors. Returns
  /// nothing unless they subtract from the scores and take an exponential.
  static std::optional<Scores> of(linalg::GenericOp product);
  /// Those of a graph, each once. Where a maximum is taken of them, they may
  /// also be smaller than their factors, as those of a decode step are.
  static SmallVector<Scores, 1> allIn(func::FuncOp graph);
  /// The nearest product from which `tensor` is computed element by element, or
  /// null.
  static Operation *productBehind(Value tensor);

  /// Whether computing the scores again for each reducer beats keeping them.
  /// That is so if they would go to HBM, and the products are shallow.
  bool areWorthRecomputing() const;
};

/// Whether the body of one of the generics has an `Op`.
template <typename Op, typename Generics>
bool anyHasOp(Generics &&generics) {
  return llvm::any_of(generics, [](Operation *generic) {
    return !generic->getRegion(0).getOps<Op>().empty();
  });
}

} // namespace tpuc

#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The generics that handle attention's scores, or anything of their size that
/// is computed from them. In a training step those are the scores, the weights
/// and the gradients of both:
///
///     q @ k -> s -> exp(s - max) -> p -> p @ v      producers: the two
///     products
///              |                    |-> p @ do      on the left, and what is
///              '-> max              v               computed element by
///              element
///     do @ v ----------------> dp -> ds -> ds @ k   reducers: the maximum, and
///                                     '--> ds @ q   the products on the right
struct Scores {
  /// Both are in program order.
  SmallVector<linalg::GenericOp> producers, reducers;
  /// Whether any other op needs a producer's result.
  bool escapes = false;

  /// Those around a product whose result is larger than its factors. Returns
  /// nothing unless they subtract from the scores and take an exponential.
  static std::optional<Scores> of(linalg::GenericOp product);

  /// Whether computing the scores again for each reducer beats keeping them.
  /// That is so if they would go to HBM, and the products are shallow.
  bool areWorthRecomputing() const;
};

} // namespace tpuc

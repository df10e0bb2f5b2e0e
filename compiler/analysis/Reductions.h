#pragma once

/// Recognizes what a linalg op's body accumulates. Every op on the way is
/// checked, so that `c + (-a) * b` is not taken for a plain product.

#include "compiler/ir/Machine.h"

namespace tpuc {

/// `result = op(result, value)`, where nothing else reads `result`.
struct Combiner {
  AluOp op;
  bool isUnsigned;
  Operation *operation;
  Value value;

  /// Finds only the combiners that `v.reduce` has, which may run in any order.
  static std::optional<Combiner> of(linalg::LinalgOp op, unsigned result);
};

/// Whether some result is accumulated in a way that depends on the order.
bool reducesInOrder(linalg::LinalgOp op);

/// `result += a * b` as the MXU computes it: floats into f32, or integers of 4
/// or 8 bits into i32, with nothing but widening before the product.
struct Contraction {
  struct Factor {
    OpOperand *operand;
    ElementType type;
  };
  std::array<Factor, 2> factors;

  static std::optional<Contraction> of(linalg::LinalgOp op);
  /// Like `of`, but only for an op that has the attribute `kernel.matrix`.
  static std::optional<Contraction> ofMarked(linalg::LinalgOp op) {
    return op->hasAttr(attr::matrix) ? of(op) : std::nullopt;
  }
};

} // namespace tpuc

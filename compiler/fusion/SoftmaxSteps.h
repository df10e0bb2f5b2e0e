#pragma once

/// Recognizes the ops of attention's softmax, before they are fused. Each
/// generic then has one op in its body.

#include "compiler/analysis/StridedLayout.h"
#include "compiler/fusion/Scores.h"

namespace tpuc {

/// The one op with which a generic computes each element of `view`, or null.
Operation *opBehind(const View &view);
/// The elements that this op takes as its operand of that `number`, in the
/// shape of the view.
std::optional<View> operandBehind(const View &view, unsigned number);

/// A choice, element by element, between scores and a mask value.
struct Masking {
  View scores;
  /// The scores are chosen where this is true, or else where it is false or 0.
  View condition;
  bool choosesIfTrue;
  double value;

  /// Finds a select, or the addition of a mask so low that no score changes it.
  static std::optional<Masking> of(Value masked);
};

/// The ops that lead from the scores to the sums of their weights.
struct SoftmaxSteps {
  /// The first three kinds take shifted scores, and the others take weights. A
  /// conversion among floats takes either.
  enum class Kind {
    Shift,       ///< Subtracts one number for each row.
    Maximum,     ///< Finds the maximum of each row again.
    Exponential, ///< Gives weights.
    Convert,
    Divide,   ///< By one number for each row.
    Multiply, ///< By one number for each row.
    Guard,    ///< Selects zero where the mask has selected -inf.
    Sum,
    Product, ///< A matrix product that sums along the rows.
  };

  struct Step {
    Kind kind;
    linalg::GenericOp op;
    /// The earlier step's result, or the scores, and its number among the
    /// operands of the body's op, or among a product's.
    Value from;
    unsigned number = 0;
  };

  static std::optional<SoftmaxSteps> of(const Scores &scores);

  Value scores;
  linalg::GenericOp maximum;
  /// The dimension of the scores along which their rows run.
  size_t axis = 0;
  /// In program order.
  SmallVector<Step> steps;
  /// Whether all that is summed is `exp(scores - maximum)`, perhaps divided.
  bool isPlain = true;
};

} // namespace tpuc

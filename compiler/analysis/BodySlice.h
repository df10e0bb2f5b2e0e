#pragma once

#include "compiler/builders/GenericBuilder.h"

namespace tpuc {

/// The operands, ops and iteration dimensions that some values in a generic's
/// body depend on.
struct BodySlice {
  BodySlice(linalg::GenericOp generic, ValueRange roots);

  /// Whether it depends on the running value of one of the generic's results.
  bool readsResult();
  /// Adds `operands` as inputs of a generic whose iteration dimensions are only
  /// `iterDims`, and returns their positions there.
  SmallVector<size_t> addInputsTo(GenericBuilder &other);
  /// Clones the ops into the body of such a generic, with one of `elements` in
  /// place of each of `operands`.
  IRMapping clone(OpBuilder &builder, ValueRange elements);
  Shape listOfDims() {
    return llvm::to_vector_of<int64_t>(iterDims.set_bits());
  }

  linalg::GenericOp generic;
  SmallVector<OpOperand *> operands;
  DenseSet<Operation *> ops;
  llvm::SmallBitVector iterDims;
};

} // namespace tpuc

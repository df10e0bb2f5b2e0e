#pragma once

/// The forms in which a generic can read an operand: as it lies, through a view
/// that unfolds its windows, or from a copy in another order.

#include "compiler/analysis/Access.h"

namespace tpuc {

/// A generic that writes a dense tensor of the shape `extents`.
struct DenseCopy {
  Shape extents;
  /// Over the dimensions of `extents`.
  Access source;
};

struct OperandForm {
  /// With a `copy`, this reads the copy and has no base.
  Access access;
  std::optional<DenseCopy> copy;

  /// Copies the operand so that the dimensions `innermost` come last, after the
  /// windows. Windows whose tap is among `unfolded` are written out, so that
  /// both their dimensions become plain. Any other keeps its padding for DMA to
  /// add. A dimension of `innermost` that the operand lacks is broadcast.
  static OperandForm copied(const Access &given, ArrayRef<int64_t> extents,
                            ArrayRef<int64_t> innermost,
                            ArrayRef<int64_t> unfolded = {});

  /// Reads the windows whose tap is among `unfolded` through overlapping
  /// strides, so that DMA unfolds them. Only their padding takes a copy.
  static OperandForm overlapping(const Access &given, ArrayRef<int64_t> extents,
                                 ArrayRef<int64_t> unfolded);
};

/// Builds the view, the padding and the indexing map through which a generic
/// of these extents has `access`. The tensor also gets a broadcast dimension
/// for each of `covered` that the access does not use.
std::pair<Value, AffineMap> createOperand(OpBuilder &builder, Location location,
                                          const Access &access,
                                          ArrayRef<int64_t> extents,
                                          ArrayRef<int64_t> covered = {});

Value createCopy(OpBuilder &builder, Location location, const DenseCopy &copy);

} // namespace tpuc

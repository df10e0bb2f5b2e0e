#pragma once

#include "compiler/builders/Scalars.h"

namespace tpuc {

/// How a StableHLO dot or convolution multiplies and sums, which follows from
/// its types, its `precision_config` and its `algorithm`.
struct ProductPrecision {
  /// The element types of the two operands, with their signs.
  std::array<Type, 2> operandTypes;
  /// What an algorithm rounds each operand to first; otherwise null.
  std::array<Type, 2> roundedTypes;
  /// The type of the products and their sum. It holds the operands, so it may
  /// be wider than the result.
  Type sumType;
  /// The MXU passes, where they differ from those of `--matmul-precision`.
  std::optional<int64_t> passes;

  /// Reports an algorithm that the MXU cannot follow.
  static FailureOr<ProductPrecision> of(Operation *op);

  /// An element of operand 0 or 1, rounded and converted to `sumType`.
  Value factor(const Scalars &scalars, size_t operand, Value element) const;
};

/// The MXU passes that the op's `precision_config` asks for, or 1.
int64_t passesAskedBy(Operation *op);

} // namespace tpuc

#pragma once

/// Shows that a value in a generic's body is small, whatever the inputs are.

#include "compiler/ir/Machine.h"

namespace tpuc {

Value yieldOf(linalg::GenericOp generic);
/// The value before any conversions among floats. It stops at an fp8 value,
/// whose rounding is too coarse to ignore.
Value beforeCasts(Value value);
/// The op that made a float of at least 16 bits from an integer of 4 or 8, or
/// null.
Operation *byteConversionOf(Value value);

/// The fp8 value that `value` is, or was widened from, or null.
Value float8Behind(Value value);

/// Whether it is such an integer, perhaps less a zero point that is no larger.
/// Its magnitude is then below 2^`quantizedBits`.
bool isQuantized(linalg::GenericOp generic, Value value);
constexpr int quantizedBits = 9;

/// Whether it is an element of a tensor `exp(x - m)`, where `m` is the maximum
/// of some elements of `x` that include its own. It is then at most 1.
bool isSoftmaxWeight(linalg::GenericOp generic, Value value);

} // namespace tpuc

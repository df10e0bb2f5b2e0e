#pragma once

/// Functions that the machine lacks, in terms of those that it has.

#include "compiler/builders/Scalars.h"

namespace tpuc {

/// CHLO's function `name` of floats, computed in f32; or null if it is not one
/// of these.
Value computeSpecialFunction(const Scalars &scalars, StringRef name,
                             ValueRange operands);

/// The upper half of the full product of two integers.
Value multiplyHigh(const Scalars &scalars, Value a, Value b, bool isSigned);

/// An op of arith or math in terms of those that instruction selection knows,
/// or nothing if it is one of those.
SmallVector<Value> expandArithmetic(const Scalars &scalars, Operation *op);

/// An element of type `wide` that has the bits of `pieces`, the first lowest.
Value joinBits(const Scalars &scalars, ValueRange pieces, Type wide);
/// The reverse, in the body of a generic. The index along `iterDim` chooses the
/// piece.
Value pieceOfBits(const Scalars &scalars, Value whole, size_t iterDim,
                  Type narrow);

/// These take floats of any width.
Value bitsOf(const Scalars &scalars, Value real);
Value nextAfter(const Scalars &scalars, Value from, Value toward);
Value reducePrecision(const Scalars &scalars, Value x, int64_t exponentBits,
                      int64_t mantissaBits);

} // namespace tpuc

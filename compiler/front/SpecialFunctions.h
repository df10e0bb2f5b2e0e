#pragma once

/// Functions that the machine lacks, in terms of those that it has.

#include "compiler/Scalars.h"

namespace tpuc {

/// CHLO's function `name` of an f32, or null if it is not one of these.
Value computeSpecialFunction(const Scalars &scalars, StringRef name, Value x);

/// These take floats of any width.
Value nextAfter(const Scalars &scalars, Value from, Value toward);
Value reducePrecision(const Scalars &scalars, Value x, int64_t exponentBits,
                      int64_t mantissaBits);

} // namespace tpuc

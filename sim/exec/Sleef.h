#pragma once

/// The functions that the SLEEF library computes.

#include "sim/isa/AluOps.h"

namespace tpusim {

/// Calls `X(op, name, accuracy)` for each function that SLEEF computes. Its
/// "cinz" variants give the same bits at every vector width, on every host.
#define TPUSIM_UNARY_SLEEF_FUNCTIONS(X)                                        \
  X(Cbrt, cbrtf, u10)                                                          \
  X(Exp, expf, u10)                                                            \
  X(Expm1, expm1f, u10)                                                        \
  X(Log, logf, u10)                                                            \
  X(Log1p, log1pf, u10)                                                        \
  X(Tanh, tanhf, u10)                                                          \
  X(Erf, erff, u10)                                                            \
  X(Erfc, erfcf, u15)                                                          \
  X(Sin, sinf, u10)                                                            \
  X(Cos, cosf, u10)                                                            \
  X(Tan, tanf, u10)
#define TPUSIM_BINARY_SLEEF_FUNCTIONS(X)                                       \
  X(Pow, powf, u10)                                                            \
  X(Atan2, atan2f, u10)

constexpr bool isSleefFunction(AluOp op) {
#define TPUSIM_CASE(function, name, accuracy) case AluOp::function:
  switch (op) {
    TPUSIM_UNARY_SLEEF_FUNCTIONS(TPUSIM_CASE)
    TPUSIM_BINARY_SLEEF_FUNCTIONS(TPUSIM_CASE)
    return true;
  default:
    return false;
  }
#undef TPUSIM_CASE
}

/// SLEEF gives a negative NaN of its own for any NaN. The operand's is passed
/// on instead, as IEEE 754 recommends, since its sign decides where a sort puts
/// it. `Real` is float, or a vector of floats.
template <typename Real>
Real passingOnNan(Real result, Real a, Real b) {
  // NOLINTNEXTLINE(misc-redundant-expression)
  return result == result ? result : a != a ? a : b != b ? b : result;
}

/// Computes one lane of a function for which `isSleefFunction` holds.
float computeSleefFunction(AluOp op, float a, float b);

/// The same on `count` lanes, `Width` at a time: 8 needs AVX, and 16 AVX-512.
template <int Width>
void computeSleefVectors(AluOp op, float *dest, const float *a, const float *b,
                         int64_t count);

} // namespace tpusim

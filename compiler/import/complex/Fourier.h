#pragma once

#include "compiler/import/complex/ComplexTensor.h"

namespace tpuc {

/// Checks a `stablehlo.fft` against its static shapes, and builds it from real
/// matrix products. The imaginary part of a real operand or result is null.
FailureOr<ComplexTensor> buildFourierTransform(stablehlo::FftOp op,
                                               ComplexTensor operand);

} // namespace tpuc

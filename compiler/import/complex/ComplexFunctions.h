#pragma once

#include "compiler/import/complex/ComplexTensor.h"

namespace tpuc {

/// The magnitude, without overflow in between.
RealTensor magnitudeOf(ComplexTensor z);

/// Compares as NumPy does, by the real parts and then by the imaginary ones.
Value compareComplex(StringRef direction, ComplexTensor a, ComplexTensor b);

/// The elementwise op of StableHLO or CHLO that has this name, if it takes so
/// many complex numbers and gives one.
std::optional<ComplexTensor> applyComplex(StringRef name,
                                          ArrayRef<ComplexTensor> operands);

} // namespace tpuc

#pragma once

/// Scalar values are the 64 bits of a register.

#include "sim/isa/AluOps.h"

#include <array>
#include <cstddef>

namespace tpusim {

/// It ignores the operands that its operation does not have.
using ScalarFunction = int64_t (*)(int64_t, int64_t, int64_t);
ScalarFunction scalarFunctionOf(const TypedAluOp &alu);

int64_t computeScalar(const TypedAluOp &alu,
                      const std::array<int64_t, 3> &operands);

/// A 4-bit element is taken to be the low half of a byte of its own.
int64_t loadScalar(ElementType type, const std::byte *address);
void storeScalar(ElementType type, std::byte *address, int64_t value);
/// Loads the element at an instruction's `address`, from the `bytes` that hold
/// it.
int64_t loadScalarAt(ElementType type, const std::byte *bytes, int64_t address);

bool containsNan(ElementType type, std::span<const std::byte> elements);
void replaceNanByOne(ElementType type, std::span<std::byte> elements);

} // namespace tpusim

#pragma once

/// Scalar values are the 64 bits of a register.

#include "sim/isa/AluOps.h"

#include <array>
#include <cstddef>

namespace tpusim {

int64_t computeScalar(const TypedAluOp &alu,
                      const std::array<int64_t, 3> &operands);

int64_t loadScalar(ElementType type, const std::byte *address);
void storeScalar(ElementType type, std::byte *address, int64_t value);

bool containsNan(ElementType type, std::span<const std::byte> elements);
void replaceNanByOne(ElementType type, std::span<std::byte> elements);

} // namespace tpusim

#pragma once

/// The binary form of instructions. Numbers are LEB128 varints. An instruction
/// is its code, its type suffix if it takes one, its number of fields, and the
/// fields; trailing fields that have their default are left out. A field is its
/// operands, preceded by their number if it is a list. An operand is a kind
/// byte and a zigzag-coded value.

#include "sim/isa/Instruction.h"

namespace tpusim {

std::vector<uint8_t> encode(std::span<const Instruction> code);

/// Throws on malformed bytes. The result still needs `verify`.
std::vector<Instruction> decode(std::span<const uint8_t> bytes);

} // namespace tpusim

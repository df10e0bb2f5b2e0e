#pragma once

#include "tpusim/TensorType.h"

namespace tpusim {

constexpr int elementTypeCount = 12;

constexpr bool isFloat(ElementType type) { return type >= ElementType::F16; }

constexpr bool isUnsigned(ElementType type) {
  return type >= ElementType::U8 && type <= ElementType::U64;
}

/// 64-bit values take two vector registers, and twice the slots.
constexpr bool isWide(ElementType type) {
  return type == ElementType::I64 || type == ElementType::U64;
}

/// The type that a value has in a register: narrow types are widened.
constexpr ElementType registerTypeOf(ElementType type) {
  if (isFloat(type))
    return ElementType::F32;
  if (isWide(type))
    return type;
  return isUnsigned(type) ? ElementType::U32 : ElementType::I32;
}

} // namespace tpusim

#pragma once

/// Elements as they are stored in memory and as they are held in registers.

#include "sim/support/ElementTypes.h"
#include "sim/support/Float8.h"

#include <bit>
#include <cstddef>
#include <cstring>
#include <limits>
#include <type_traits>

namespace tpusim {

struct Bool8 {
  uint8_t bits;
};
struct BFloat16 {
  uint16_t bits;
};
using Float16 = _Float16;
/// A 4-bit integer in the low half of a byte of its own, as `readPacked` gives
/// it and `writePacked` takes it.
template <bool Signed>
struct Nibble {
  static constexpr int32_t least = Signed ? -8 : 0;
  uint8_t bits;
};

template <typename Stored>
concept IsFloat8 =
    std::is_same_v<Stored, Float8E4M3FN> || std::is_same_v<Stored, Float8E5M2>;
template <typename Stored>
concept IsNibble = std::is_same_v<Stored, Nibble<true>> ||
                   std::is_same_v<Stored, Nibble<false>>;

/// Calls `visit` with a value of the C++ type that stores `type`.
template <typename Visit>
[[gnu::always_inline]] inline auto visitStorage(ElementType type,
                                                Visit &&visit) {
  // clang-format off
  switch (type) {
  case ElementType::Bool: return visit(Bool8{});
  case ElementType::I8: return visit(int8_t{});
  case ElementType::I16: return visit(int16_t{});
  case ElementType::I32: return visit(int32_t{});
  case ElementType::I64: return visit(int64_t{});
  case ElementType::U8: return visit(uint8_t{});
  case ElementType::U16: return visit(uint16_t{});
  case ElementType::U32: return visit(uint32_t{});
  case ElementType::U64: return visit(uint64_t{});
  case ElementType::F16: return visit(Float16{});
  case ElementType::BF16: return visit(BFloat16{});
  case ElementType::F32: return visit(float{});
  case ElementType::F8E4M3FN: return visit(Float8E4M3FN{});
  case ElementType::F8E5M2: return visit(Float8E5M2{});
  case ElementType::I4: return visit(Nibble<true>{});
  case ElementType::U4: return visit(Nibble<false>{});
  }
  // clang-format on
  __builtin_unreachable();
}

/// Calls `visit` with a value of the C++ type that holds `type` in a register.
template <typename Visit>
[[gnu::always_inline]] inline auto visitRegister(ElementType type,
                                                 Visit &&visit) {
  // clang-format off
  switch (registerTypeOf(type)) {
  case ElementType::I32: return visit(int32_t{});
  case ElementType::U32: return visit(uint32_t{});
  case ElementType::I64: return visit(int64_t{});
  case ElementType::U64: return visit(uint64_t{});
  default: return visit(float{});
  }
  // clang-format on
}

template <typename Stored>
auto widen(Stored value) {
  if constexpr (std::is_same_v<Stored, Bool8>)
    return static_cast<int32_t>(value.bits != 0);
  else if constexpr (std::is_same_v<Stored, BFloat16>)
    return std::bit_cast<float>(static_cast<uint32_t>(value.bits) << 16);
  else if constexpr (std::is_same_v<Stored, Float16>)
    return static_cast<float>(value);
  else if constexpr (IsFloat8<Stored>)
    return value.toFloat();
  else if constexpr (std::is_same_v<Stored, Nibble<true>>)
    return static_cast<int32_t>(((value.bits & 0xf) ^ 8) - 8);
  else if constexpr (std::is_same_v<Stored, Nibble<false>>)
    return static_cast<uint32_t>(value.bits & 0xf);
  else if constexpr (sizeof(Stored) >= 4)
    return value;
  else if constexpr (std::is_signed_v<Stored>)
    return static_cast<int32_t>(value);
  else
    return static_cast<uint32_t>(value);
}

template <typename Stored>
using RegisterOf = decltype(widen(Stored{}));

/// Converts a value of any register type as a store does. It keeps subnormal
/// bf16 values and the payloads of NaNs, so that a load and a store move them
/// unchanged.
template <typename Stored, typename From>
Stored narrow(From value) {
  if constexpr (std::is_same_v<Stored, Bool8>) {
    return {value != 0};
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    auto real = static_cast<float>(value);
    auto bits = std::bit_cast<uint32_t>(real);
    uint32_t rounded = bits + 0x7fff + ((bits >> 16) & 1);
    return {static_cast<uint16_t>(
        (__builtin_isnan(real) ? bits | 0x400000 : rounded) >> 16)};
  } else if constexpr (std::is_same_v<Stored, Float16>) {
    return static_cast<Float16>(static_cast<float>(value));
  } else if constexpr (IsFloat8<Stored>) {
    return Stored::of(static_cast<float>(value));
  } else if constexpr (IsNibble<Stored> && std::is_same_v<From, float>) {
    return narrow<Stored>(
        std::clamp(narrow<int32_t>(value), Stored::least, Stored::least + 15));
  } else if constexpr (IsNibble<Stored>) {
    return {static_cast<uint8_t>(value & 0xf)};
  } else if constexpr (std::is_integral_v<Stored> &&
                       std::is_same_v<From, float>) {
    using Limits = std::numeric_limits<Stored>;
    if (value >= static_cast<float>(Limits::max()))
      return Limits::max();
    if (value <= static_cast<float>(Limits::min()))
      return Limits::min();
    return __builtin_isnan(value) ? 0 : static_cast<Stored>(value);
  } else {
    return static_cast<Stored>(value);
  }
}

/// What `cvt` does. A TPU flushes subnormals to zero when it converts to bf16
/// (cloud.google.com/tpu/docs/bfloat16). A NaN that becomes fp8 keeps only its
/// sign, as in ml_dtypes.
template <typename Stored, typename From>
Stored convert(From value) {
  if constexpr (std::is_same_v<Stored, BFloat16> && std::is_same_v<From, float>)
    if (__builtin_fabsf(value) < std::numeric_limits<float>::min())
      value = __builtin_copysignf(0, value);
  if constexpr (IsFloat8<Stored> && std::is_same_v<From, float>)
    if (__builtin_isnan(value))
      value =
          __builtin_copysignf(std::numeric_limits<float>::quiet_NaN(), value);
  return narrow<Stored>(value);
}

/// Simulated addresses need no alignment.
template <typename T>
T readAt(const std::byte *address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}
template <typename T>
void writeAt(std::byte *address, T value) {
  std::memcpy(address, &value, sizeof(T));
}

/// A scalar register holds an i32 sign-extended, and a u32 or the bits of an
/// f32 zero-extended.
template <typename T>
int64_t toBits(T value) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<uint32_t>(value);
  else
    return static_cast<int64_t>(value);
}
template <typename T>
T fromBits(int64_t bits) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  else
    return static_cast<T>(bits);
}

} // namespace tpusim

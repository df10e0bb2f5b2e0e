#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace tpusim {

/// An 8-bit float of the Open Compute Project's specification. With
/// `HasInfinity` it follows IEEE 754. Without it, the largest exponent holds
/// ordinary numbers, and only the code with all bits set is NaN.
template <int MantissaBits, bool HasInfinity>
struct Float8 {
  uint8_t bits;

  /// It is exact, and a NaN keeps its payload.
  float toFloat() const {
    uint32_t code = bits & 0x7f;
    uint32_t result = (code << droppedBits) + rebias;
    if (code < 1U << MantissaBits)
      result =
          std::bit_cast<uint32_t>(static_cast<float>(code) * leastSubnormal);
    if (code >= overflowCode)
      result = HasInfinity ? code << droppedBits | wideInfinity : wideNan;
    return std::bit_cast<float>(result | (bits & 0x80U) << 24);
  }

  /// Rounds to nearest, with ties to even. What is too large becomes infinity,
  /// or NaN if there is none. A NaN keeps the top of its payload.
  static Float8 of(float value) {
    auto wide = std::bit_cast<uint32_t>(value);
    uint32_t magnitude = wide & 0x7fffffff;
    uint32_t rounding =
        (1U << (droppedBits - 1)) - 1 + (magnitude >> droppedBits & 1);
    uint32_t code =
        std::min((magnitude - rebias + rounding) >> droppedBits, overflowCode);
    // Adding this leaves the number of subnormal steps in the last digits, and
    // lets the host's addition do the rounding.
    constexpr float shifter = leastSubnormal * 0x1p23F;
    if (magnitude < rebias + (1U << 23))
      code =
          std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + shifter) -
          std::bit_cast<uint32_t>(shifter);
    if (HasInfinity && magnitude > wideInfinity) {
      uint32_t payload = (magnitude & 0x7fffff) >> droppedBits;
      code |= payload != 0 ? payload : 1U << (MantissaBits - 1);
    }
    return {static_cast<uint8_t>(code | (wide >> 24 & 0x80))};
  }

private:
  static constexpr int bias = (1 << (6 - MantissaBits)) - 1;
  /// How many more bits the mantissa of an f32 has.
  static constexpr int droppedBits = 23 - MantissaBits;
  /// The difference of the two biases, in the place of an f32's exponent.
  static constexpr uint32_t rebias = (127U - bias) << 23;
  static constexpr float leastSubnormal =
      1.0F / (1 << (bias - 1 + MantissaBits));
  /// The code that follows that of the largest number.
  static constexpr uint32_t overflowCode =
      HasInfinity ? 0x80 - (1U << MantissaBits) : 0x7f;
  static constexpr uint32_t wideInfinity = 0x7f800000, wideNan = 0x7fc00000;
};

using Float8E4M3FN = Float8<3, false>;
using Float8E5M2 = Float8<2, true>;

} // namespace tpusim

#pragma once

/// Access to 4-bit elements. An index counts elements from the start of the
/// byte at `base`, and may be negative.

#include <cstddef>
#include <cstdint>

namespace tpusim {

/// Returns the element in the low half of a byte, whose high half is zero.
inline std::byte readPacked(const std::byte *base, int64_t index) {
  return base[index >> 1] >> (4 * (index & 1)) & std::byte{0xf};
}

/// Writes the low half of `element`.
inline void writePacked(std::byte *base, int64_t index, std::byte element) {
  int64_t shift = 4 * (index & 1);
  std::byte mask = std::byte{0xf} << shift;
  base[index >> 1] = (base[index >> 1] & ~mask) | (element << shift & mask);
}

/// Copies `count` consecutive elements between places that do not overlap.
void copyPacked(std::byte *dest, int64_t destIndex, const std::byte *source,
                int64_t sourceIndex, int64_t count);

} // namespace tpusim

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tpusim {

/// The numbers are stored in program files, so they never change. A bool takes
/// one byte, which is 0 or 1. Two 4-bit integers share a byte, and the earlier
/// one is in its low half.
enum class ElementType : uint8_t {
  Bool = 0,
  I8 = 1,
  I16 = 2,
  I32 = 3,
  I64 = 4,
  U8 = 5,
  U16 = 6,
  U32 = 7,
  U64 = 8,
  F16 = 9,
  BF16 = 10,
  F32 = 11,
  F8E4M3FN = 12,
  F8E5M2 = 13,
  I4 = 14,
  U4 = 15,
};

/// Such as "bool", "i8", "bf16" or "f8E4M3FN".
std::string_view nameOf(ElementType type);
std::optional<ElementType> parseElementType(std::string_view name);
/// The size of one element, rounded up to whole bytes.
int64_t byteSizeOf(ElementType type);

/// The type of a dense, row-major, little-endian tensor. The rows of a 4-bit
/// tensor follow each other without padding, so one may start inside a byte.
struct TensorType {
  ElementType element = ElementType::F32;
  std::vector<int64_t> shape;

  /// Throws if an extent is negative or the size is beyond 2^50 bytes.
  int64_t byteSize() const;
  /// As in "f32[2,3]".
  std::string str() const;

  bool operator==(const TensorType &) const = default;
};

} // namespace tpusim

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tpusim {

/// The values are stored in program files. A bool takes one byte, 0 or 1.
enum class ElementType : uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
};

/// "bool", "i8", ..., "bf16" or "f32".
std::string_view nameOf(ElementType type);
std::optional<ElementType> parseElementType(std::string_view name);
int64_t byteSizeOf(ElementType type);

/// The type of a dense, row-major, little-endian tensor.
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

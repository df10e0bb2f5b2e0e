#include "sim/support/ElementTypes.h"

#include "sim/support/Errors.h"

#include <algorithm>
#include <array>

namespace tpusim {
namespace {

struct ElementTypeInfo {
  std::string_view name;
  int64_t bytes;
};

constexpr std::array<ElementTypeInfo, elementTypeCount> elementTypes = {{
    {"bool", 1},
    {"i8", 1},
    {"i16", 2},
    {"i32", 4},
    {"i64", 8},
    {"u8", 1},
    {"u16", 2},
    {"u32", 4},
    {"u64", 8},
    {"f16", 2},
    {"bf16", 2},
    {"f32", 4},
}};

} // namespace

std::string_view nameOf(ElementType type) {
  return elementTypes[static_cast<size_t>(type)].name;
}

int64_t byteSizeOf(ElementType type) {
  return elementTypes[static_cast<size_t>(type)].bytes;
}

std::optional<ElementType> parseElementType(std::string_view name) {
  for (size_t i = 0; i < elementTypes.size(); ++i)
    if (elementTypes[i].name == name)
      return static_cast<ElementType>(i);
  return std::nullopt;
}

int64_t TensorType::byteSize() const {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; }))
    throw badInput("{} has a negative extent", str());
  if (std::ranges::count(shape, 0) > 0)
    return 0;
  int64_t bytes = byteSizeOf(element);
  for (int64_t extent : shape)
    if (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > (1LL << 50))
      throw badInput("{} is larger than 2^50 bytes", str());
  return bytes;
}

std::string TensorType::str() const {
  return fmt::format("{}[{}]", nameOf(element), fmt::join(shape, ","));
}

} // namespace tpusim

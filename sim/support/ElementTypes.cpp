#include "sim/support/ElementTypes.h"

#include "sim/support/Errors.h"

#include <algorithm>

namespace tpusim {

static_assert(std::ranges::all_of(elementTypes,
                                  [](const ElementTypeInfo &row) {
                                    return &row == &infoOf(row.type);
                                  }),
              "each row must stand at the index that is its type's number");
static_assert(std::ranges::all_of(elementTypes,
                                  [](const ElementTypeInfo &row) {
                                    return row.bits % 8 == 0 || row.bits == 4;
                                  }),
              "the smallest unit of an address is half a byte");

std::string_view nameOf(ElementType type) { return infoOf(type).name; }

int64_t byteSizeOf(ElementType type) { return byteSizeOf(type, 1); }

std::optional<ElementType> parseElementType(std::string_view name,
                                            Notation notation) {
  const auto *row = std::ranges::find(elementTypes, name, notation);
  if (row == std::end(elementTypes) || name.empty())
    return std::nullopt;
  return row->type;
}

std::optional<ElementType> parseElementType(std::string_view name) {
  return parseElementType(name, &ElementTypeInfo::name);
}

std::string listElementTypes(Notation notation) {
  std::vector<std::string_view> names;
  for (const ElementTypeInfo &row : elementTypes)
    if (!(row.*notation).empty())
      names.push_back(row.*notation);
  return fmt::format("{}", fmt::join(names, ", "));
}

int64_t TensorType::byteSize() const {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; }))
    throw badInput("{} has a negative extent", str());
  if (std::ranges::count(shape, 0) > 0)
    return 0;
  int64_t most = (packingOf(element) << 50) / byteSizeOf(element), count = 1;
  for (int64_t extent : shape)
    if (__builtin_mul_overflow(count, extent, &count) || count > most)
      throw badInput("{} is larger than 2^50 bytes", str());
  return byteSizeOf(element, count);
}

std::string TensorType::str() const {
  return fmt::format("{}[{}]", nameOf(element), fmt::join(shape, ","));
}

} // namespace tpusim

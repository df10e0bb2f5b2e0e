#include "sim/exec/Elements.h"

#include <catch2/catch.hpp>

using namespace tpusim;

TEST_CASE("element types keep the numbers that programs store", "[isa]") {
  const std::vector<std::pair<std::string_view, int>> stored = {
      {"bool", 0},      {"i8", 1},      {"i16", 2},   {"i32", 3},
      {"i64", 4},       {"u8", 5},      {"u16", 6},   {"u32", 7},
      {"u64", 8},       {"f16", 9},     {"bf16", 10}, {"f32", 11},
      {"f8E4M3FN", 12}, {"f8E5M2", 13}, {"i4", 14},   {"u4", 15}};
  CHECK(std::ssize(stored) == elementTypeCount);
  for (auto [name, number] : stored)
    CHECK(parseElementType(name) == static_cast<ElementType>(number));
}

TEST_CASE("no two element types share a name in any notation", "[isa]") {
  using Info = ElementTypeInfo;
  for (Notation notation : {&Info::name, &Info::mlir, &Info::hlo, &Info::python,
                            &Info::npy, &Info::safetensors})
    for (const Info &row : elementTypes)
      CHECK(parseElementType(row.*notation, notation) ==
            ((row.*notation).empty() ? std::nullopt : std::optional(row.type)));
}

TEST_CASE("the executors store each type as its row describes", "[isa]") {
  for (const ElementTypeInfo &row : elementTypes) {
    CAPTURE(row.name);
    visitStorage(row.type, [&]<typename Stored>(Stored) {
      using Register = RegisterOf<Stored>;
      CHECK(8 * sizeof(Stored) ==
            static_cast<size_t>(row.bits * packingOf(row.type)));
      CHECK(std::is_floating_point_v<Register> == isFloat(row.type));
      CHECK(std::is_unsigned_v<Register> == isUnsigned(row.type));
      CHECK((sizeof(Register) == 8) == isWide(row.type));
    });
  }
}

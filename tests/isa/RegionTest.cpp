#include "sim/isa/Region.h"

#include <catch2/catch.hpp>

#include <random>
#include <set>

using namespace tpusim;

TEST_CASE("overlap is exactly the sharing of a byte", "[isa]") {
  std::mt19937 random(1);
  auto between = [&](int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  auto makeRegion = [&](std::set<int64_t> &bytes) {
    Dims shape, strides;
    for (int64_t rank = between(0, 3); rank > 0; --rank) {
      shape.append(between(0, 20) == 0 ? 0 : between(1, 5));
      strides.append(between(-6, 6) * between(1, 12));
    }
    int64_t address = between(0, 60), width = between(1, 4);
    forEachIndex(shape, [&](const Dims &index) {
      for (int64_t byte = 0; byte < width; ++byte)
        bytes.insert(address + index.dot(strides) + byte);
    });
    return Region::of(Space::Vmem, address, width, shape, strides);
  };

  int shared = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::set<int64_t> first, second;
    Region a = makeRegion(first), b = makeRegion(second);
    bool expected = std::ranges::any_of(
        first, [&](int64_t byte) { return second.contains(byte); });
    shared += expected;
    REQUIRE(overlaps(a, b) == expected);
  }
  CHECK(shared > 2000);
}

TEST_CASE("the two halves of a byte do not overlap", "[isa]") {
  auto everyOther = [](int64_t first) {
    return Region::ofElements(Space::Hbm, first, ElementType::I4, 1, {5}, {2});
  };
  CHECK_FALSE(overlaps(everyOther(6), everyOther(7)));
  CHECK(overlaps(everyOther(7), everyOther(15)));
  CHECK(everyOther(7).start == 3);
  CHECK(everyOther(7).end == 8);
  CHECK(overlaps(everyOther(7), Region::of(Space::Hbm, 7, 1, {}, {})));
  CHECK_FALSE(overlaps(everyOther(7), Region::of(Space::Hbm, 8, 1, {}, {})));
}

TEST_CASE("only a write conflicts, and only in its own memory", "[isa]") {
  Region vmem = Region::of(Space::Vmem, 0, 4, {}, {});
  Region smem = Region::of(Space::Smem, 0, 4, {}, {});
  CHECK_FALSE(findConflict({{vmem}, {}}, {{vmem}, {}}));
  CHECK_FALSE(findConflict({{}, {smem}}, {{vmem}, {vmem}}));
  CHECK(findConflict({{vmem}, {}}, {{}, {vmem}}));
  CHECK(findConflict({{}, {vmem}}, {{vmem}, {}}));
}

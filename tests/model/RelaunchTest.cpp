#include "tests/model/TestChip.h"

#include <catch2/catch.hpp>

using namespace tpusim;
using namespace tpusim::testing;

TEST_CASE("a halt with again pays for another launch, and keeps the registers",
          "[model]") {
  std::string text = R"(
    .kernel first
    .kernel second
    kernel first
    s.mov r1, 2
    halt again=1
    kernel second
    s.sub r1, r1, 1
    halt again=r1
    s.mov r2, 0)";
  Counters counters = run(text, {}, {"launch_cycles=100"}).counters;
  // Each of the three launches has one instruction and its halt.
  REQUIRE(counters.kernels.size() == 2);
  CHECK(counters.kernels[0].cycles == 102);
  CHECK(counters.kernels[1].cycles == 2 * 102);
  CHECK(counters.breakdown.launch == 300);
}

TEST_CASE("a halt with again needs an instruction after it", "[model]") {
  CHECK_THROWS_WITH(assembleForTestChip("halt again=1").run({}),
                    Catch::Contains("ran past its end"));
}

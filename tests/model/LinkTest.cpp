/// Chips that talk, against values and cycles worked out by hand.

#include "tests/model/TestChip.h"

#include <catch2/catch.hpp>
#include <fmt/format.h>

#include <cstring>

using namespace tpusim;
using namespace tpusim::testing;

/// A link takes 500 cycles, and carries 4 bytes in each.
static const std::vector<std::string> links = {
    "clock_mhz=1000", "ici.latency_ns=500", "ici.gb_per_s=4", "ici.axes=2"};

static int64_t cyclesToSend(std::string_view topology, int bytes,
                            std::initializer_list<std::string_view> ways) {
  std::string text = fmt::format(".topology \"{}\"\n.scratch data u8[{}]\n"
                                 "s.buffer r0, data\n",
                                 topology, 4 << 16);
  int queue = 0;
  for (std::string_view way : ways) {
    ++queue;
    text += fmt::format(
        "ici.copy.u8 hbm[r0+{}], hbm[r0], shape=[{}], sem=1, queue={}, {}\n",
        queue << 16, bytes, queue, way);
  }
  return cyclesOf(text + fmt::format("ici.wait 1, {}", queue), links);
}

TEST_CASE("links have latency, bandwidth and contention", "[model]") {
  constexpr int bytes = 1 << 16, onLink = bytes / 4;
  // HBM is shared too, and takes a little longer for more.
  auto near = [](int64_t cycles) { return Approx(cycles).margin(onLink / 8); };
  int64_t one = cyclesToSend("4x4:torus", bytes, {"x=1"});
  CHECK(one == near(onLink + 500 + 1000));
  CHECK(cyclesToSend("4x4:torus", 64, {"x=1, y=1"}) -
            cyclesToSend("4x4:torus", 64, {"x=1"}) ==
        500);
  CHECK(cyclesToSend("4x4:torus", bytes, {"x=1", "x=1"}) == near(one + onLink));
  CHECK(cyclesToSend("4x4:torus", bytes, {"x=1", "x=-1"}) == near(one));
  CHECK(cyclesToSend("4x4:torus", bytes, {"x=1", "y=1"}) == near(one));
  // Each link then carries the copies of two chips.
  CHECK(cyclesToSend("4x4:torus", bytes, {"x=2"}) == near(one + onLink));
  // The last of a line reaches the first the long way.
  CHECK(cyclesToSend("4x1:mesh", 64, {"x=1"}) -
            cyclesToSend("4x1:torus", 64, {"x=1"}) ==
        2 * 500);
}

TEST_CASE("a remote copy can add to what another buffer holds", "[model]") {
  Result result =
      run(R"(
    .topology "1x3:mesh"
    .input x i32[1] of [3] split [0, 1, 3]
    .output y i32[1] of [3] split [0, 1, 3]
    s.buffer r0, x
    s.buffer r1, y
    s.sub r2, r0, r1
    ici.copy.i32 hbm[r1], hbm[r0], shape=[1], sem=7, queue=1, y=1, op=add, onto=r2
    ici.wait 7, 1)",
          {{"x", tensorOf<int32_t>(ElementType::I32, {1, 20, 300})}}, links);
  std::array<int32_t, 3> sums{};
  std::memcpy(sums.data(), result.outputs[0].bytes().data(), sizeof(sums));
  CHECK(sums == std::array{301, 21, 320});
  CHECK(result.counters.iciBytes == 3 * 4);
}

TEST_CASE("a wait that no chip answers is a deadlock", "[model]") {
  CHECK_THROWS_WITH(
      run(".topology \"2x1\"\nici.signal 1, x=1\nici.wait 1, 2", {}, links),
      Catch::Contains("deadlock"));
}

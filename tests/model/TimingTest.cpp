/// Each unit against cycles counted by hand, on the chip of TestChip.cpp. The
/// scalar unit issues instruction i at the end of cycle i, counting from 1; a
/// vector loop takes one more for each instruction up to its `v.end`.

#include "tests/model/TestChip.h"

#include <catch2/catch.hpp>
#include <fmt/format.h>

using namespace tpusim;
using namespace tpusim::testing;

TEST_CASE("scalar unit", "[model]") {
  CHECK(cyclesOf("") == 1);
  CHECK(cyclesOf("", {"launch_cycles=500"}) == 501);
  CHECK(cyclesOf("s.div r0, 7, 2") == 12 + 1);
  CHECK(cyclesOf("s.store.i32 smem[0], 1\n s.load.i32 r0, vmem[0]") ==
        2 + 8 + 1);
  // Ten adds, nine branches taken and one not.
  CHECK(cyclesOf("top: s.add r0, r0, 1\n blt r0, 10, top") ==
        10 + 9 * 2 + 1 + 1);
  CHECK(cyclesOf("call f\n halt\n f: ret") == 2 + 2 + 1);
  // One burst and the latency.
  CHECK(
      cyclesOf(".scratch x u8[64]\n s.buffer r0, x\n s.load.i8 r1, hbm[r0]") ==
      2 + (1 + 100) + 1);
}

static std::string load(int unit, std::string_view type = "bf16") {
  return fmt::format("mxu.load.{} {}, vmem[0], k=16, n=16, stride=32\n", type,
                     unit);
}

static std::string matmul(int unit, int rows, int dest, int source = 0x10000,
                          std::string_view type = "bf16") {
  return fmt::format(
      "mxu.matmul.{} {}, vmem[{}], vmem[{}], rows=[{}], accumulate=1, "
      "dest_strides=[128], source_strides=[128]\n",
      type, unit, dest, source, rows);
}

TEST_CASE("MXU", "[model]") {
  constexpr int sums = 0x40000, otherSums = 0x80000, drain = 2 * 16 - 2;
  CHECK(cyclesOf(load(0) + matmul(0, 100, sums)) == 1 + 16 + 100 + drain);
  CHECK(cyclesOf(load(0) + matmul(0, 100, sums),
                 {"mxu.rows_per_cycle=4", "mxu.weight_rows_per_cycle=2"}) ==
        1 + 8 + 25 + drain);
  CHECK(cyclesOf(load(0, "i8") + matmul(0, 100, sums, 0x10000, "i8")) ==
        1 + 8 + 50 + drain);

  SECTION("each pass of rows is followed by a gap") {
    CHECK(cyclesOf(load(0) + matmul(0, 100, sums),
                   {"mxu.pass_rows=40", "mxu.pass_gap_cycles=5"}) ==
          1 + 16 + 100 + 3 * 5 + drain);
  }
  SECTION("the next weights load while rows stream, and sums chain") {
    auto twice = [&](int rows) {
      return load(0) + matmul(0, rows, sums) + load(0) + matmul(0, rows, sums);
    };
    CHECK(cyclesOf(twice(100)) == 1 + 16 + 100 + 100 + drain);
    CHECK(cyclesOf(twice(4)) == 1 + 16 + 16 + 4 + drain);
  }
  SECTION("two arrays overlap unless their bytes do") {
    auto pair = [&](int dest, int source) {
      return load(0) + load(1) + matmul(0, 100, sums) +
             matmul(1, 100, dest, source);
    };
    CHECK(cyclesOf(pair(otherSums, 0x10000)) == 2 + 16 + 100 + drain);
    CHECK(cyclesOf(pair(sums + 64, 0x10000)) == 2 + 16 + 100 + drain);
    CHECK(cyclesOf(pair(sums + 60, 0x10000)) == 1 + 16 + 2 * (100 + drain));
    CHECK(cyclesOf(pair(otherSums, sums)) == 1 + 16 + 2 * (100 + drain));
  }
  SECTION("VMEM's write bandwidth is shared") {
    // Each wants 64 bytes a cycle. The second gets 32 of the 96 for 99 cycles,
    // and its full rate for the 6400 - 99 * 32 bytes left.
    CHECK(cyclesOf(load(0) + load(1) + matmul(0, 100, sums) +
                       matmul(1, 100, otherSums),
                   {"vmem.write_bytes_per_cycle=96"}) ==
          1 + 16 + 100 + 51 + drain);
  }
  SECTION("a full queue stalls the scalar unit") {
    std::string text = load(0) + matmul(0, 100, sums) + matmul(0, 100, sums) +
                       matmul(0, 100, sums) +
                       "top: s.add r0, r0, 1\n blt r0, 200, top";
    constexpr int loop = 200 * 3 - 1;
    CHECK(cyclesOf(text) == 4 + loop + 1);
    // The third matmul is issued when the second starts.
    CHECK(cyclesOf(text, {"mxu.queue_depth=1"}) == (1 + 16 + 100) + loop + 1);
  }
}

TEST_CASE("vector unit", "[model]") {
  // 80 x 256 is 20 registers; so is 73 x 129, with masked tails.
  std::string shape = GENERATE("80, 256", "73, 129");
  auto loop = [&](std::string_view body, std::string_view strides = "1024, 4") {
    return fmt::format(
        "v.loop [{}]\n v.load.f32 v0, vmem[0], strides=[{}]\n {}\n"
        "v.store.f32 vmem[0x100000], v0, strides=[1024, 4]\n v.end\n",
        shape, strides, body);
  };
  constexpr int loadAndStore = 4 + 4;
  CHECK(cyclesOf(loop("")) == 4 + 20 + loadAndStore);

  std::string add = "v.add.f32 v0, v0, 1\n";
  CHECK(cyclesOf(loop(add + add + add + add + add)) ==
        9 + 20 * 5 / 2 + loadAndStore + 5 * 2);
  std::string tanh = "v.tanh.f32 v0, v0\n";
  CHECK(cyclesOf(loop(tanh + tanh + tanh)) ==
        7 + 20 * 3 + loadAndStore + 3 * 8);
  std::string erf = "v.erf.f32 v0, v0\n v.cvt.bf16 v0, v0, from=f32";
  CHECK(cyclesOf(loop(erf), {"vector.erf_slots=5"}) ==
        6 + 20 * 6 / 2 + loadAndStore + 6 * 2 + 8);
  CHECK(
      cyclesOf(loop(erf), {"vector.erf_slots=0", "vector.bf16_cvt_slots=0"}) ==
      6 + 20 + loadAndStore + 8);
  // A transposed load goes through the XLU.
  CHECK(cyclesOf(loop("", "4, 1024")) == 4 + 20 * 4 + loadAndStore + 50);
  // Two conversions of two slots, and a 64-bit multiply of four.
  CHECK(cyclesOf(loop("v.cvt.i64 v2, v0, from=f32\n v.mul.i64 v2, v2, v2\n"
                      "v.cvt.f32 v0, v2, from=i64")) ==
        7 + 20 * 8 / 2 + loadAndStore + 8 * 2);
  // Ten results are each folded in three steps across sublanes or once by the
  // XLU.
  auto sum = [&](std::string_view strides) {
    return fmt::format(
        "v.loop [{}]\n v.load.f32 v0, vmem[0], strides=[1024, 4]\n"
        "v.reduce.f32 vmem[0x100000], v0, strides=[{}], op=add\n v.end",
        shape, strides);
  };
  CHECK(cyclesOf(sum("4, 0")) == 4 + 10 * 4 + loadAndStore + 2 + 50);
  CHECK(cyclesOf(sum("0, 4")) == 4 + 20 + loadAndStore + 2 + 3 * 2);
}

TEST_CASE("the scoreboard lets the MXU and the vector unit overlap",
          "[model]") {
  auto fill = [](int address) {
    return load(0) + matmul(0, 100, 0x40000) +
           fmt::format(
               "v.loop [320, 128]\n v.store.f32 vmem[{}], 0, strides=[512, 4]\n"
               "v.end",
               address);
  };
  constexpr int matmulEnd = 1 + 16 + 100 + 30;
  CHECK(cyclesOf(fill(0x100000)) == matmulEnd);
  Counters dependent = run(fill(0x40000)).counters;
  CHECK(dependent.cycles == matmulEnd + 40 + 4);
  CHECK(dependent.breakdown.scalar == 1);
  CHECK(dependent.breakdown.mxu == matmulEnd - 1);
  CHECK(dependent.breakdown.vector == 44);
}

TEST_CASE("DMA and HBM", "[model]") {
  auto transfers = [](const std::string &copies, int count = 1) {
    return fmt::format(
        ".scratch x u8[1048576]\n s.buffer r0, x\n {}\n sem.wait 0, {}", copies,
        count);
  };
  auto read = [](std::string_view shape, std::string_view more = "") {
    return fmt::format("dma.copy.u8 vmem[0], hbm[r0], shape=[{}], sem=0{}\n",
                       shape, more);
  };
  // Two instructions, the start-up, the latency, and the halt.
  constexpr int fixed = 2 + 10 + 100 + 1;
  CHECK(cyclesOf(transfers(read("65536"))) == fixed + 1024);
  CHECK(cyclesOf(transfers(read("65536")), {"hbm.gb_per_s=128"}) ==
        fixed + 512);

  SECTION("refresh takes its share of the time") {
    CHECK(cyclesOf(transfers(read("65536")), {"hbm.refresh_share=0.2"}) ==
          fixed + 1280);
  }
  SECTION("transfers on one semaphore take turns") {
    auto pair = [&](int semaphore) {
      return fmt::format(
          "dma.copy.u8 vmem[0], vmem[0x100000], shape=[65536], sem=0\n"
          "dma.copy.u8 vmem[65536], vmem[0x100000], shape=[65536], sem={0}\n"
          "sem.wait 0, 1\n sem.wait {0}, 1",
          semaphore);
    };
    CHECK(cyclesOf(pair(1)) == 2 + 10 + 64 + 1);
    CHECK(cyclesOf(pair(0)) == 1 + 2 * (10 + 64) + 1);
  }
  SECTION("a short run costs a whole burst, and each run its overhead") {
    std::string runs = transfers(read("100, 8", ", source_strides=[256, 1]"));
    CHECK(cyclesOf(runs) == fixed + 100);
    CHECK(cyclesOf(runs, {"hbm.run_overhead_ns=2"}) == fixed + 300);
  }
  SECTION("one burst moves at one channel's rate") {
    CHECK(cyclesOf(transfers(read("64")), {"hbm.channels=16"}) == fixed + 16);
  }
  SECTION("padding is not read") {
    Counters padded = run(transfers(read("6400", ", pad_low=[3200]"))).counters;
    CHECK(padded.cycles == fixed + 50);
    CHECK(padded.hbm.readBytes == 3200);
  }
  SECTION("with one request in flight, each pays the latency") {
    CHECK(cyclesOf(transfers(read("16384")), {"dma.chunks_in_flight=1"}) ==
          fixed - 100 + 4 * (64 + 100));
  }
  SECTION("engines share the bandwidth, and turning around takes time") {
    std::string both = transfers(
        read("4096") +
            "dma.copy.u8 hbm[r0+8192], vmem[8192], shape=[4096], sem=0",
        2);
    CHECK(cyclesOf(both) == fixed + 2 * 64);
    CHECK(cyclesOf(both, {"hbm.turnaround_ns=7"}) == fixed + 2 * 64 + 7);
  }
  SECTION("turns within the reordering window are one") {
    std::string turns = transfers(
        "dma.copy.u8 hbm[r0+8192], vmem[8192], shape=[4096], sem=0\n" +
            read("4096"),
        2);
    auto cycles = [&](const std::string &window) {
      return cyclesOf(turns,
                      {"hbm.turnaround_ns=7", "hbm.reorder_bytes=" + window});
    };
    CHECK(cycles("4096") == fixed + 2 * 64 + 7);
    CHECK(cycles("4097") == fixed + 2 * 64);
  }
  SECTION("on chip, an engine's own rates bind") {
    std::string copy = "dma.copy.u8 vmem[0], vmem[0x100000], sem=0, shape=";
    CHECK(cyclesOf(transfers(copy + "[65536]")) == fixed - 100 + 64);
    CHECK(cyclesOf(transfers(copy + "[800, 1], source_strides=[2, 1]")) ==
          fixed - 100 + 100);
  }
  SECTION("a transfer waits for the compute that makes its bytes") {
    CHECK(cyclesOf(transfers(
              load(0) + matmul(0, 100, 0x40000) +
              "dma.copy.u8 hbm[r0], vmem[0x40000], shape=[64], sem=0")) ==
          fixed + (16 + 100 + 30) + 1);
  }
}

TEST_CASE("each cycle goes to the kernel whose label is current", "[model]") {
  Counters counters =
      run("kernel a\n s.div r0, 1, 1\n kernel b\n s.mov r0, 0\n kernel a", {},
          {"launch_cycles=50"})
          .counters;
  REQUIRE(counters.kernels.size() == 2);
  CHECK(counters.kernels[0].cycles == 50 + 12 + 1);
  CHECK(counters.kernels[0].calls == 2);
  CHECK(counters.kernels[1].cycles == 1);
  CHECK(counters.breakdown.launch == 50);
  CHECK(counters.instructions == 3);
}

TEST_CASE("each unit's cycles go to one state", "[model]") {
  Counters counters =
      run(".scratch x u8[640]\n s.buffer r0, x\n"
          "dma.copy.u8 vmem[0], hbm[r0], shape=[640], sem=0\n sem.wait 0, 1\n" +
              load(0) + matmul(0, 100, 0x40000) +
              "v.loop [8, 16]\n v.store.f32 vmem[0x40000], 0, strides=[128, "
              "4]\n v.end",
          {}, {"launch_cycles=50"})
          .counters;
  using Stalls = std::map<std::string, int64_t>;
  auto unit = [&](std::string_view name) {
    const UnitCounters &found =
        *std::ranges::find(counters.units, name, &UnitCounters::name);
    return std::pair(found.busy, found.stalls);
  };
  // The transfer takes 10 + 10 + 100 cycles, of which the wait's issue hides
  // one.
  constexpr int awaited = 119;
  CHECK(unit("mxu0") == std::pair(100L, Stalls{{"launch", 50},
                                               {"dma", awaited},
                                               {"weights", 16},
                                               {"drain", 30},
                                               {"idle", 4 + 5}}));
  CHECK(unit("vector") == std::pair(1L, Stalls{{"launch", 50},
                                               {"dma", awaited},
                                               {"drain", 4},
                                               {"dependency", 146 - 4},
                                               {"idle", 8}}));
  CHECK(unit("scalar") == std::pair(9L, Stalls{{"launch", 50},
                                               {"dma", awaited},
                                               {"dependency", 146 + 5 - 5}}));
  CHECK(unit("hbm").first == 110);
  CHECK(counters.mxu.paddedMacs == 100 * 16 * 16);
  CHECK(counters.roofline.intensity == 2.0 * 100 * 16 * 16 / 640);
  CHECK(counters.vmem.peakBytes == 0x40000 + 99 * 128 + 64);
}

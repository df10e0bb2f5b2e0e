/// What programs compute, and how they fail.

#include "tests/model/TestChip.h"

#include <catch2/catch.hpp>
#include <fmt/format.h>

#include <numeric>

using namespace tpusim;
using namespace tpusim::testing;
using Catch::Contains;
using Ints = std::vector<int32_t>;

/// Runs `body` with r0 at the input 0, 1, ... 11, and returns the start of
/// VMEM.
static Ints vmemAfter(const std::string &body, int count) {
  Ints input(12);
  std::iota(input.begin(), input.end(), 0);
  return run(fmt::format(".input x i32[12]\n .output y i32[{0}]\n s.buffer r0, "
                         "x\n {1}\n"
                         "s.buffer r1, y\n dma.copy.i32 hbm[r1], vmem[0], "
                         "shape=[{0}], sem=9\n"
                         "sem.wait 9, 1",
                         count, body),
             {{"x", tensorOf(ElementType::I32, input)}})
      .outputs[0]
      .values<int32_t>();
}

TEST_CASE("DMA reverses, pads, gathers and scatters", "[model]") {
  CHECK(vmemAfter("dma.copy.i32 vmem[0], hbm[r0+44], shape=[2, 2], "
                  "source_strides=[-4, -16],"
                  "sem=0\n sem.wait 0, 1",
                  4) == Ints{11, 7, 10, 6});
  CHECK(vmemAfter(
            "dma.copy.i32 vmem[0], hbm[r0+4], shape=[3, 3], pad_low=[1, 0], "
            "pad_high=[0, 1], fill=-1, sem=0\n sem.wait 0, 1",
            9) == Ints{-1, -1, -1, 1, 2, -1, 3, 4, -1});

  std::string indices = "s.store.i64 smem[0], 2\n s.store.i64 smem[8], 6\n "
                        "s.store.i64 smem[16], 0\n";
  std::string operands =
      ".i32 vmem[0], hbm[r0], shape=[3, 2], index=smem[0], sem=0, limit=";
  CHECK(
      vmemAfter(indices + "dma.gather" + operands + "6, fill=9\n sem.wait 0, 1",
                6) == Ints{4, 5, 9, 9, 0, 1});
  CHECK(vmemAfter(indices + "dma.scatter" + operands + "3\n sem.wait 0, 1",
                  6) == Ints{4, 5, 0, 0, 0, 1});
}

TEST_CASE("a vector loop masks its tail, broadcasts and reduces", "[model]") {
  CHECK(vmemAfter(R"(
      dma.copy.i32 vmem[64], hbm[r0], shape=[12], sem=0
      sem.wait 0, 1
      s.mov r5, 100
      v.loop [2, 3]
        v.load.i32 v0, vmem[64], strides=[16, 4]
        v.iota v1, 0
        v.mul.i32 v1, v1, r5
        v.add.i32 v0, v0, v1
        v.store.i32 vmem[0], v0, strides=[16, 4]
        v.reduce.i32 vmem[32], v0, strides=[4, 0], op=add
      v.end)",
                  10) == Ints{0, 1, 2, 0, 104, 105, 106, 0, 3, 315});
}

TEST_CASE("tiles that interleave are no race", "[model]") {
  std::string copy =
      "dma.copy.i32 vmem[{}], hbm[r0], shape=[3], dest_strides=[8], sem=0\n";
  CHECK(
      vmemAfter(fmt::format(fmt::runtime(copy + copy + "sem.wait 0, 2"), 0, 4),
                6) == Ints{0, 0, 1, 1, 2, 2});
}

TEST_CASE("a fault names the instruction, its kernel and the place",
          "[model]") {
  std::string fetch = "dma.copy.u8 vmem[64], hbm[r0], shape=[16], sem=3\n";
  auto [body, message] = GENERATE_COPY(table<std::string, std::string>({
      {"s.load.i64 r1, vmem[0x3ffffc]",
       "instruction 2 (s.load): out-of-range read of vmem address 0x3ffffc"},
      {"s.store.i8 smem[-1], 0", "out-of-range write of smem address -0x1"},
      {"dma.copy.u8 vmem[0], hbm[r0+1], shape=[16], sem=0",
       "bytes 1 to 17 of 'x', which has 16"},
      {"dma.copy.u8 vmem[0], hbm[0], shape=[1], sem=0",
       "hbm address 0x0 to 0x1, in no buffer"},
      {"dma.copy.u8 hbm[r0], vmem[0], shape=[1], sem=0",
       "write to the read-only hbm address"},
      {"dma.copy.u8 vmem[0], hbm[r0], shape=[9], "
       "source_strides=[0x7fffffffffffffff], sem=0",
       "out-of-range access from hbm address"},
      {"dma.copy.u8 vmem[0], hbm[r0], shape=[-1], sem=0", "shape is [-1]"},
      {"dma.copy.u8 vmem[0], vmem[4], shape=[8], sem=0", "which it also reads"},
      {fetch + "s.load.i8 r1, vmem[70]",
       "instruction 3 (s.load): DMA race on vmem address 0x46 to 0x47, which "
       "the transfer of "
       "instruction 2 owns until a wait on semaphore 3"},
      {fetch + fetch, "instruction 3 (dma.copy): DMA race"},
      {fetch + "mxu.load.i8 0, vmem[79], k=1, n=1, stride=0",
       "(mxu.load): DMA race"},
      {fetch, "DMA race with the end of the program"},
      {fetch + "sem.wait 3, 2",
       "(sem.wait): deadlock: semaphore 3 can reach only 1 of the 2"},
      {"sem.wait 256, 1", "sem is 256, but must be from 0 to 255"},
      {"mxu.load.bf16 2, vmem[0], k=1, n=1, stride=0",
       "unit is 2, but must be from 0 to 1"},
      {"mxu.load.bf16 0, vmem[0], k=17, n=1, stride=0", "k is 17"},
      {"mxu.matmul.bf16 1, vmem[0], vmem[0], rows=[], dest_strides=[], "
       "source_strides=[]",
       "MXU 1 has no weights loaded"},
      {"ret", "there is no call to return from"},
      {"f: call f", "nested more than 64 deep"},
      {"f: jump f",
       "instruction 2 (jump): the run passed its bound of 99999 cycles"},
      {"jump last\n halt\n last: s.mov r0, 0 ;", "ran past its end"},
  }));
  std::string end = body.ends_with(';') ? "" : "\n halt";
  Program program = assembleForTestChip(
      ".input x u8[16]\n kernel probe\n s.buffer r0, x\n" + body + end);
  try {
    program.run({{"x", tensorOf(ElementType::U8, std::vector<uint8_t>(16))}},
                {.timingOnly = GENERATE(false, true), .maxCycles = 99999});
    FAIL("no fault");
  } catch (const Error &error) {
    std::string firstLine(error.what(), std::strcspn(error.what(), "\n"));
    CHECK(error.kind() == Error::Kind::Fault);
    CHECK_THAT(firstLine, Contains("kernel 'probe'") && Contains(message));
  }
}

TEST_CASE("a run may take exactly its bound, and can be interrupted",
          "[model]") {
  Program program = assembleForTestChip("s.div r0, 1, 1\n halt");
  CHECK(program.run({}, {.maxCycles = 13}).counters.cycles == 13);
  CHECK_THROWS_WITH(program.run({}, {.maxCycles = 12}),
                    Contains("bound of 12 cycles"));
  CHECK_THROWS_WITH(
      assembleForTestChip("f: jump f")
          .run({}, {.keepRunning =
                        [](const Progress &at) { return at.cycles < 50000; }}),
      Contains("interrupted at cycle"));
}

TEST_CASE("timing-only computes what feeds a branch, or names the input",
          "[model]") {
  std::string fetch = GENERATE(
      "dma.copy.i32 smem[8], hbm[r0], shape=[1], sem=0\n sem.wait 0, 1\n"
      "s.load.i32 r1, smem[8]\n",
      "s.load.i32 r1, hbm[r0]\n");
  std::string text =
      ".input count i32[1]\n s.buffer r0, count\n" + fetch +
      "s.mul r1, r1, 2\n top: s.add r2, r2, 1\n blt r2, r1, top\n";
  auto cyclesFor = [&](int32_t count) {
    return run(text, {{"count", tensorOf(ElementType::I32, Ints{count})}})
        .counters.cycles;
  };
  CHECK(cyclesFor(15) - cyclesFor(10) == 10 * 3);
  CHECK_THROWS_WITH(
      assembleForTestChip(text + "halt").run({}, {.timingOnly = true}),
      Contains("timing depends on the values of 'count'"));
}

TEST_CASE("cores signal each other, and share HBM", "[model]") {
  // The second core doubles what the first wrote, once it is told to.
  std::string text = R"(
      .cores 2
      .output y i32[1]
      s.buffer r0, y
      s.id r1, core
      bne r1, 0, second
      s.store.i32 hbm[r0], 21
      sem.signal 5, 1, core=1
      halt
    second:
      sem.wait 5, COUNT
      s.load.i32 r2, hbm[r0]
      s.mul r2, r2, 2
      s.store.i32 hbm[r0], r2)";
  Result result = run(".set COUNT, 1" + text, {}, {"cores=2"});
  CHECK(result.outputs[0].values<int32_t>() == Ints{42});
  REQUIRE(result.counters.cores.size() == 2);
  // Three instructions, a store of 1 + 101 cycles, and a signal of 1 + 10.
  constexpr int signalled = 3 + 102 + 11;
  CHECK(result.counters.cores[0].cycles == signalled + 1);
  CHECK(result.counters.cycles == signalled + 102 + 1 + 102 + 1);
  CHECK(result.counters.hbm.writeBytes == 8);
  CHECK_THROWS_WITH(run(".set COUNT, 2" + text, {}, {"cores=2"}),
                    Contains("on core 1, instruction 6 (sem.wait): deadlock") &&
                        Contains("semaphore 5"));
  CHECK_THROWS_WITH(run(".set COUNT, 1" + text), Contains("is for 2 cores"));
}

TEST_CASE("the load entry runs first, and is counted apart", "[model]") {
  auto program = [](std::string_view more) {
    return fmt::format(R"(
        .constant w i32[1] only_at_load = "07000000"
        .prepared twice i32[1]
        .output y i32[1]
        s.buffer r0, twice
        s.load.i32 r1, hbm[r0]
        {}
        s.store.i32 hbm[r0], r1
        halt
        .load
        s.buffer r0, w
        s.load.i32 r1, hbm[r0]
        s.add r1, r1, r1
        s.buffer r0, twice
        s.store.i32 hbm[r0], r1)",
                       more);
  };
  Result result = run(program("s.buffer r0, y"));
  CHECK(result.outputs[0].values<int32_t>() == Ints{14});
  CHECK(result.counters.cycles == 3 + 2 * 102);
  CHECK(result.counters.loadCycles == 4 + 2 * 102);
  CHECK(result.counters.hbm.peakBytes == 2 * 512);
  CHECK_THROWS_WITH(run(program("")), Contains("write to the read-only"));
}

TEST_CASE("checks take no time, and fault with their note", "[model]") {
  CHECK(cyclesOf("check 2, 3\n sem.idle 0, 8") == cyclesOf(""));
  CHECK_THROWS_WITH(
      run(".note \"{}.py: got {} of {}\"\n check -1, 3, show=[-1, 3]"),
      Contains("{}.py: got -1 of 3"));
  CHECK_THROWS_WITH(run(".note \"k.py:3\"\n sem.signal 5, 1\n sem.idle 4, 2"),
                    Contains("instruction 0 at k.py:3 has had no wait"));
}

TEST_CASE("a semaphore can count bytes", "[model]") {
  std::string copies =
      "dma.copy.i32 vmem[0], hbm[r0+4], shape=[1], sem=0, counts_bytes=1\n"
      "dma.copy.i32 vmem[4], hbm[r0+20], shape=[2], sem=0, counts_bytes=1\n";
  CHECK(vmemAfter(copies + "sem.wait 0, 12", 3) == Ints{1, 5, 6});
  CHECK_THROWS_WITH(vmemAfter(copies + "sem.wait 0, 11", 3), Contains("race"));
}

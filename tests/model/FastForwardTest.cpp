/// Fast-forwarding must give the counters of the plain simulation.

#include "tests/model/TestChip.h"
#include "tpusim/Error.h"

#include <catch2/catch.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <random>

namespace tpusim::testing {
namespace {

struct Outcome {
  /// The counters, or else the error.
  std::string text;
  int64_t cycles = 0, skipped = 0;
};

Outcome outcomeOf(const Program &program, bool fastForward, int64_t maxCycles) {
  Outcome outcome;
  RunOptions options = {.timingOnly = true,
                        .maxCycles = maxCycles,
                        .allChips = true,
                        .fastForward = fastForward};
  options.keepRunning = [&](const Progress &progress) {
    outcome.cycles = progress.cycles;
    outcome.skipped = progress.fastForwardedCycles;
    return true;
  };
  try {
    outcome.text = program.run({}, options).counters.json();
  } catch (const Error &error) {
    outcome.text = error.what();
  }
  return outcome;
}

Outcome compareWithPlain(const std::string &text,
                         const std::vector<std::string> &settings = {},
                         int64_t maxCycles = 0) {
  INFO(text << fmt::format("{}", fmt::join(settings, " ")));
  Program program = assembleForTestChip(text, settings);
  Outcome plain = outcomeOf(program, false, maxCycles);
  Outcome fast = outcomeOf(program, true, maxCycles);
  REQUIRE(fast.text == plain.text);
  REQUIRE(plain.skipped == 0);
  return fast;
}

/// Writes layers of calls, whose kernels are double-buffered loops of random
/// instructions. Now and then a layer differs a little from the others.
class RandomProgram {
public:
  explicit RandomProgram(unsigned seed)
      : random(seed), cores(pick({1, 1, 2})), chips(pick({1, 1, 2, 3})) {}

  std::vector<std::string> settings() {
    auto set = [&](std::string_view key, std::initializer_list<int> values) {
      return fmt::format("{}={}", key, pick(values));
    };
    return {fmt::format("cores={}", cores),
            set("vmem.read_bytes_per_cycle", {24, 100, 100000}),
            set("vmem.write_bytes_per_cycle", {40, 100000}),
            set("mxu.queue_depth", {1, 4, 32}),
            set("vector.queue_depth", {1, 8}),
            set("vector.loops_in_flight", {1, 4}),
            set("dma.engines", {1, 2, 3}),
            set("dma.startup_cycles", {0, 10}),
            set("dma.chunk_bytes", {256, 4096}),
            set("dma.chunks_in_flight", {1, 3, 32}),
            set("hbm.gb_per_s", {7, 64, 500}),
            set("hbm.turnaround_ns", {0, 13}),
            set("hbm.reorder_bytes", {0, 3000}),
            set("ici.startup_ns", {0, 300})};
  }

  std::string text() {
    add(".cores {}\n.topology \"{}x1:mesh\"", cores, chips);
    add(".input x f32[1000000]\n.output y f32[1000000]");
    int layers = pick({3, 12}), kernels = pick({1, 2, 3});
    std::vector<int> trips(kernels);
    for (int &count : trips)
      count = pick({1, 4, 30, 90});
    bool prefetches = pick({0, 1}) == 1, exchanges = pick({0, 1}) == 1;
    for (int layer = 0; layer < layers; ++layer) {
      for (int kernel = 0; kernel < kernels; ++kernel) {
        add(".kernel layer{0}_{1}\nkernel layer{0}_{1}", layer, kernel);
        add("s.buffer r0, x\ns.add r0, r0, {}\ns.buffer r1, y", 1000 * layer);
        add("s.mov r2, {}", trips[kernel] + (pick({0, 0, 0, 0, 0, 0, 0, 1})));
        if (prefetches)
          add("dma.copy.f32 vmem[900000], hbm[r0], shape=[3000], sem=9");
        add("call kernel{}", kernel);
        if (prefetches)
          add("sem.wait 9, 1");
        if (cores > 1)
          add("sem.signal 8, 1, core=1\nsem.wait 8, 1");
      }
      if (exchanges)
        add("s.id r3, core\nbne r3, 0, past{0}\nici.begin\n"
            "ici.copy.f32 hbm[r1 + 3000000], hbm[r0], shape=[2000], sem=1, "
            "x=1\n"
            "ici.signal 2\nici.wait 2, 1\nici.wait 1, 1\npast{0}:",
            layer);
    }
    add("halt");
    for (int kernel = 0; kernel < kernels; ++kernel)
      addKernel(kernel);
    return lines;
  }

private:
  int pick(std::initializer_list<int> values) {
    return values.begin()[random() % values.size()];
  }
  template <typename... Args>
  void add(fmt::format_string<Args...> format, Args &&...args) {
    lines += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  /// r10 counts the steps. r11 is this step's buffer, and r12 the next one's.
  void addKernel(int number) {
    int elements = pick({64, 700, 4000});
    add("kernel{}:\ns.mov r10, 0\ns.mov r11, 0", number);
    add("dma.copy.f32 vmem[0], hbm[r0], shape=[{}], sem=0", elements);
    add("step{}:\ns.sub r12, 32768, r11\ns.mul r13, r10, 256\ns.add r14, r0, "
        "r13",
        number);
    add("dma.copy.f32 vmem[r12], hbm[r14], shape=[{}], sem=0\nsem.wait 0, 1",
        elements);
    for (int i = 0, count = pick({1, 3, 8}); i < count; ++i) {
      bool isOccasional = pick({0, 0, 1}) == 1;
      if (isOccasional)
        add("s.rem r15, r10, {}\nbne r15, 0, skip{}_{}", pick({2, 3, 7}),
            number, i);
      addInstruction();
      if (isOccasional)
        add("skip{}_{}:", number, i);
    }
    add("s.mov r11, r12\ns.add r10, r10, 1\nblt r10, r2, step{}", number);
    add("sem.wait 0, 1\nret");
  }

  void addInstruction() {
    int result = 100000 + 20000 * pick({0, 1, 2}), unit = pick({0, 1});
    switch (pick({0, 0, 1, 1, 2, 3, 4})) {
    case 0:
      add("mxu.load.f32 {}, vmem[r11], k=16, n=16, stride=64", unit);
      return add("mxu.matmul.f32 {}, vmem[{}], vmem[r11], rows=[{}], "
                 "dest_strides=[64], source_strides=[64], accumulate={}",
                 unit, result, pick({1, 20, 200}), pick({0, 1}));
    case 1:
      return add(
          "v.loop [{}]\nv.load.f32 v0, vmem[{}], strides=[4]\n"
          "v.{}.f32 v1, v0\nv.store.f32 vmem[{}], v1, strides=[4]\nv.end",
          pick({100, 4000}), 100000 + 20000 * pick({0, 1, 2}),
          pick({0, 1}) == 1 ? "exp" : "neg", result);
    case 2:
      return add("s.add r16, r1, r13\ndma.copy.f32 hbm[r16], vmem[{}], "
                 "shape=[{}], sem=1\n"
                 "sem.wait 1, 1",
                 result, pick({10, 900}));
    case 3:
      return add("drain");
    default:
      return add("s.load.f32 r17, {}",
                 pick({0, 0, 1}) == 1 ? "hbm[r0]" : "smem[0]");
    }
  }

  std::mt19937 random;
  int cores, chips;
  std::string lines;
};

/// Twenty calls of one kernel, whose last has other arguments.
std::string callsEndingWith(std::string_view last) {
  std::string text = ".input x f32[100000]\n.output y f32[100000]\n";
  for (int call = 0; call < 20; ++call)
    text += fmt::format(
        ".kernel call{0}\nkernel call{0}\ns.buffer r0, x\ns.buffer r1, y\n"
        "s.add r1, r1, {1}\ns.buffer r2, y\ns.add r2, r2, 200000\ns.mov r3, "
        "5\n{2}\ncall copy\n",
        call, 4000 * call, call == 19 ? last : "");
  return text + R"(halt
    copy:
    check r3, 10
    dma.copy.f32 vmem[0], hbm[r0], shape=[1000], sem=0
    sem.wait 0, 1
    dma.copy.f32 hbm[r1], vmem[0], shape=[1000], sem=0
    dma.copy.f32 vmem[8000], hbm[r2], shape=[1000], sem=1
    sem.wait 0, 1
    sem.wait 1, 1
    ret)";
}

} // namespace

TEST_CASE("random programs count the same when fast-forwarded", "[model]") {
  int64_t cycles = 0, skipped = 0;
  for (unsigned seed = 0; seed < 150; ++seed) {
    INFO("seed " << seed);
    RandomProgram program(seed);
    Outcome outcome = compareWithPlain(program.text(), program.settings());
    REQUIRE_THAT(outcome.text, Catch::StartsWith("{"));
    cycles += outcome.cycles;
    skipped += outcome.skipped;
  }
  CHECK(2 * skipped > cycles);
}

TEST_CASE("a repeated call still finds its own faults", "[model]") {
  CHECK(compareWithPlain(callsEndingWith("")).skipped > 0);
  auto [last, fault] = GENERATE(table<std::string, std::string>({
      {"s.add r0, r0, 396004", "out-of-range read"},
      {"s.buffer r1, x", "write to the read-only"},
      {"s.add r2, r1, 3996", "DMA race"},
      {"s.mov r3, 10", "10 is not from 0 to below 10"},
      {"dma.copy.f32 vmem[8400], hbm[r0], shape=[1], sem=2", "DMA race"},
      {"dma.copy.f32 vmem[90000], hbm[r1], shape=[1], sem=2", "DMA race"},
  }));
  CHECK_THAT(compareWithPlain(callsEndingWith(last)).text,
             Catch::Contains("'call19'") && Catch::Contains(fault));
}

TEST_CASE("a bound on the cycles holds when fast-forwarded", "[model]") {
  int64_t cycles = compareWithPlain(callsEndingWith("")).cycles;
  CHECK_THAT(compareWithPlain(callsEndingWith(""), {}, cycles).text,
             Catch::StartsWith("{"));
  for (int64_t bound : {cycles - 1, cycles / 2})
    CHECK_THAT(compareWithPlain(callsEndingWith(""), {}, bound).text,
               Catch::Contains("passed its bound"));
}

} // namespace tpusim::testing

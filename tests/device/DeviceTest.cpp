/// A device that lasts, with programs small enough to follow by hand.

#include "tpusim/Device.h"
#include "tests/model/TestChip.h"

#include <catch2/catch.hpp>
#include <fmt/format.h>

#include <numeric>
#include <random>
#include <thread>

using namespace tpusim;
using Catch::Contains;
using Ints = std::vector<int32_t>;

static constexpr std::string_view chip = "tpu-v6e";

static Tensor ints(const Ints &values) {
  return testing::tensorOf(ElementType::I32, values);
}

static Ints valuesOf(const DeviceBuffer &buffer) {
  return buffer.get().values<int32_t>();
}

/// Adds 1 to `cache[at]`, in place, and then runs `after`.
static Program increment(std::string_view after = "") {
  return Program::assemble(fmt::format(R"(
    .input cache i32[4]
    .input at i32[1]
    .output updated i32[4] overwrites cache
    s.buffer r0, updated
    s.buffer r1, at
    s.load.i32 r2, hbm[r1]
    s.mul r2, r2, 4
    s.add r0, r0, r2
    s.load.i32 r3, hbm[r0]
    s.add r3, r3, 1
    s.store.i32 hbm[r0], r3
    {}
    halt)",
                                       after),
                           chip);
}

/// Its load entry doubles the weight `w`, and a launch adds the weight `bias`.
static Program doubling() {
  return Program::assemble(R"(
    .constant w i32[1] = "15000000"
    .constant bias i32[1] = "00000000"
    .prepared twice i32[1]
    .output y i32[1]
    s.buffer r0, twice
    s.load.i32 r1, hbm[r0]
    s.buffer r0, bias
    s.load.i32 r2, hbm[r0]
    s.add r1, r1, r2
    s.buffer r0, y
    s.store.i32 hbm[r0], r1
    halt
    .load
    s.buffer r0, w
    s.load.i32 r1, hbm[r0]
    s.add r1, r1, r1
    s.buffer r0, twice
    s.store.i32 hbm[r0], r1
    halt)",
                           chip);
}

TEST_CASE("a donated buffer is updated where it lies", "[device]") {
  Device device(chip);
  Program program = increment();
  DeviceBuffer first = device.put(ints({10, 20, 30, 40})), cache = first;
  const std::byte *place = cache.share().bytes().data();
  Tensor before = cache.get();
  for (int32_t at : {2, 0, 2})
    cache = device.run(program, {{"cache", cache}, {"at", ints({at})}})
                .outputs.front();
  CHECK(valuesOf(cache) == Ints{11, 20, 32, 40});
  CHECK(cache.share().bytes().data() == place);
  CHECK(before.values<int32_t>() == Ints{10, 20, 30, 40});
  CHECK_THROWS_WITH(first.get(), Contains("was donated as 'cache'"));
  CHECK_THROWS_WITH(device.run(program, {{"cache", first}, {"at", ints({0})}}),
                    Contains("input 'cache': the buffer i32[4] was donated"));

  // Each launch reads two words and writes one. The index takes room too.
  Counters counters = device.counters();
  CHECK(counters.hbm.readBytes == 3 * 8);
  CHECK(counters.hbm.writeBytes == 3 * 4);
  CHECK(counters.hbm.peakBytes == 2 * 512);
  CHECK(counters.kernels.size() == 1);
  CHECK(device.memory().usedBytes == 512);
  Result alone = program.run({{"cache", before}, {"at", ints({0})}});
  CHECK(counters.cycles == 3 * alone.counters.cycles);
}

TEST_CASE("a launch that fails changes nothing", "[device]") {
  // The transfers write elements 0 and 2, and then 3 and 1.
  std::string writes = R"(
    s.buffer r0, updated
    dma.copy.i32 hbm[r0], vmem[0], shape=[2], dest_strides=[8], sem=0
    sem.wait 0, 1
    s.store.i64 smem[0], 3
    s.store.i64 smem[8], 1
    dma.scatter.i32 hbm[r0], vmem[0], shape=[2], index=smem[0], sem=0, limit=4
    sem.wait 0, 1
  )";
  std::string spin = "spin: jump spin";
  auto [ending, options,
        message] = GENERATE_REF(table<std::string, RunOptions, std::string>({
      {"s.load.i32 r1, hbm[r0+16]", {}, "out-of-range"},
      {spin, {.maxCycles = 100'000}, "passed its bound"},
      {spin,
       {.keepRunning = [](const Progress &at) { return at.cycles < 99999; }},
       "interrupted"},
  }));
  Device device(chip);
  DeviceBuffer cache = device.put(ints({10, 20, 30, 40}));
  Arguments arguments = {{"cache", cache}, {"at", ints({1})}};
  CHECK_THROWS_WITH(device.run(increment(writes + ending), arguments, options),
                    Contains(message));
  CHECK(valuesOf(cache) == Ints{10, 20, 30, 40});
  CHECK(device.counters().cycles == 0);
  CHECK(device.memory().usedBytes == 512);
  CHECK(valuesOf(device.run(increment(writes), arguments).outputs[0]) ==
        Ints{0, 0, 0, 0});
}

TEST_CASE("a write from another chip is taken back too", "[device]") {
  Program program = Program::assemble(R"(
    .topology "1x2:mesh"
    .input x i32[1] of [2] split [0, 1, 2]
    .input cache i32[1] of [2] split [0, 1, 2]
    .output y i32[1] of [2] split [0, 1, 2] overwrites cache
    s.buffer r0, x
    s.buffer r1, y
    ici.copy.i32 hbm[r1], hbm[r0], shape=[1], sem=7, queue=1, y=1
    ici.wait 7, 1
    halt)",
                                      chip);
  Device device(chip, {}, "1x2");
  DeviceBuffer cache = device.put(ints({8, 9}));
  Arguments arguments = {{"x", ints({1, 2})}, {"cache", cache}};
  CHECK(
      device.run(program, arguments, {.discardOutputs = true}).outputs.empty());
  CHECK(valuesOf(cache) == Ints{8, 9});
  CHECK(valuesOf(device.run(program, arguments).outputs[0]) == Ints{2, 1});
}

TEST_CASE("the search for a NaN does not blame a donated buffer", "[device]") {
  std::string_view topology = GENERATE("1", "1x2");
  Program program = Program::assemble(fmt::format(R"(
    .topology "{}"
    .input x f32[1]
    .output y f32[1] overwrites x
    s.buffer r0, y
    s.load.i32 r1, hbm[r0]
    s.add r1, r1, 0x7fc00000
    s.store.i32 hbm[r0], r1
    s.store.f32 hbm[r0], r1
    halt)",
                                                  topology),
                                      chip);
  Device device(chip, {}, topology);
  DeviceBuffer x = device.put(testing::tensorOf<float>(ElementType::F32, {0}));
  CHECK_THROWS_WITH(device.run(program, {{"x", x}}, {.checkNan = true}),
                    Contains("the first NaN leaves") &&
                        !Contains("holds a NaN"));
  CHECK(x.get().values<float>()[0] == 0);
}

TEST_CASE("a program is loaded once, and unloaded when dropped", "[device]") {
  Device device(chip);
  std::optional<Program> program = doubling();
  int64_t load = program->run({}).counters.loadCycles;
  REQUIRE(load > 0);
  auto launch = [&](const Arguments &arguments) {
    LaunchResult result = device.run(*program, arguments);
    return std::pair(valuesOf(result.outputs[0])[0],
                     result.counters.loadCycles / load);
  };
  using Expected = std::pair<int32_t, int64_t>;
  CHECK(launch({}) == Expected(42, 1));
  CHECK(launch({}) == Expected(42, 0));
  CHECK(device.memory().usedBytes == 3 * 512);

  // Only a change of what the load entry reads runs it again.
  CHECK(launch({{"bias", ints({1})}}) == Expected(43, 0));
  {
    DeviceBuffer other = device.put(ints({5}));
    CHECK(launch({{"w", other}}) == Expected(10, 1));
    CHECK(launch({{"w", other}}) == Expected(10, 0));
  }
  CHECK(launch({{"w", device.put(ints({6}))}}) == Expected(12, 1));
  CHECK(launch({{"w", ints({7})}}) == Expected(14, 1));
  CHECK(launch({}) == Expected(42, 1));
  CHECK(device.counters().loadCycles == 5 * load);

  // A load that is cut short leaves nothing half prepared.
  CHECK_THROWS(device.run(*program, {{"w", ints({1})}}, {.maxCycles = 1}));
  CHECK(launch({}).first == 42);
  program.reset();
  CHECK(device.memory().usedBytes == 0);
}

TEST_CASE("values can follow a timing-only load", "[device]") {
  Device device(chip);
  Program program = doubling();
  LaunchResult timed = device.run(program, {}, {.timingOnly = true});
  CHECK_THROWS_WITH(timed.outputs[0].get(), Contains("has no values"));
  CHECK(valuesOf(device.run(program, {}).outputs[0]) == Ints{42});
  CHECK(device.counters().loadCycles == timed.counters.loadCycles);
  CHECK_FALSE(device.counters().computedValues);
}

TEST_CASE("running out of HBM loses nothing", "[device]") {
  Device device(chip, {"hbm.gib=0.001"});
  int64_t capacity = device.memory().capacityBytes / 512 * 512;
  DeviceBuffer cache = device.put(ints({1, 2, 3, 4}));
  std::optional filler = device.allocate({ElementType::U8, {capacity - 512}});
  CHECK_THROWS_AS(device.put(ints({1})), OutOfMemory);
  Arguments arguments = {{"cache", cache}, {"at", ints({3})}};
  CHECK_THROWS_WITH(device.run(increment(), arguments),
                    Contains("the launch needs 512 B more"));
  CHECK(device.memory().peakBytes == capacity);
  filler.reset();
  CHECK(valuesOf(device.run(increment(), arguments).outputs[0]) ==
        Ints{1, 2, 3, 5});
}

TEST_CASE("a buffer has one address, whatever the program", "[device]") {
  Device device(chip);
  auto addressOf = [&](const DeviceBuffer &buffer, std::string_view before) {
    Program program = Program::assemble(
        fmt::format("{}\n.input x i32[1]\n.output y i64[1]\ns.buffer r0, x\n"
                    "s.buffer r1, y\ns.store.i64 hbm[r1], r0\nhalt",
                    before),
        chip);
    LaunchResult result = device.run(program, {{"x", buffer}});
    return result.outputs[0].get().values<int64_t>()[0];
  };
  DeviceBuffer a = device.put(ints({1})), b = device.put(ints({1}));
  CHECK(addressOf(a, "") == addressOf(a, ".scratch first u8[100]"));
  CHECK(addressOf(a, "") != addressOf(b, ""));
}

TEST_CASE("a view can be read, but not donated", "[device]") {
  Device device(chip);
  DeviceBuffer cache = device.put(ints({0, 0, 0, 0}));
  DeviceBuffer table = device.put(ints({9, 3, 9, 9, 9}));
  TensorType one = {ElementType::I32, {1}};
  CHECK_THROWS_WITH(table.view(17, one), Contains("does not lie within"));
  CHECK_THROWS_WITH(
      device.run(increment(), {{"cache", cache}, {"at", cache.view(0, one)}}),
      Contains("cannot also be given as 'at'"));
  CHECK_THROWS_WITH(
      device.run(increment(),
                 {{"cache", table.view(4, cache.type())}, {"at", ints({0})}}),
      Contains("cannot be a view"));
  LaunchResult result =
      device.run(increment(), {{"cache", cache}, {"at", table.view(4, one)}});
  CHECK(valuesOf(result.outputs[0]) == Ints{0, 0, 0, 1});
  CHECK(device.memory().peakBytes == 2 * 512);
}

TEST_CASE("threads share a device", "[device]") {
  Device device(chip);
  Program program = increment();
  std::vector<Ints> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (int32_t at = 0; at < 4; ++at) {
    threads.emplace_back([&, at] {
      DeviceBuffer cache = device.put(ints({0, 0, 0, 0}));
      for (int i = 0; i < 10; ++i) {
        cache = device.run(program, {{"cache", cache}, {"at", ints({at})}})
                    .outputs.front();
        results[at] = valuesOf(cache);
      }
    });
  }
  for (std::thread &thread : threads)
    thread.join();
  CHECK(results ==
        std::vector<Ints>{
            {10, 0, 0, 0}, {0, 10, 0, 0}, {0, 0, 10, 0}, {0, 0, 0, 10}});
  CHECK(device.counters().kernels[0].calls == 40);
  CHECK(device.memory().usedBytes == 0);
}

TEST_CASE("counters stay bounded as programs come and go", "[device]") {
  std::string text;
  for (int kernel = 0; kernel < 6000; ++kernel)
    text += fmt::format(".kernel k{0}\nkernel k{0}\n", kernel);
  Device device(chip);
  int64_t cycles = 0;
  for (int i = 0; i < 5; ++i)
    cycles +=
        device.run(Program::assemble(text + "halt", chip), {}).counters.cycles;
  Counters counters = device.counters();
  CHECK(counters.cycles == cycles);
  CHECK(counters.kernels.size() == 3 * 6000 + 1);
  CHECK(counters.kernels.back().calls == 2 * 6000);
}

TEST_CASE("a profile has only the launches that succeed during it",
          "[device]") {
  Device device(chip);
  Program program = doubling();
  int64_t cycles = device.run(program, {}).counters.cycles;
  Profile profile(device);
  device.run(program, {});
  CHECK_THROWS(device.run(program, {}, {.maxCycles = 1}));
  device.run(program, {});
  Counters counters = profile.finish();
  CHECK(counters.cycles == 2 * cycles);
  CHECK(counters.loadCycles == 0);
  CHECK_THROWS_WITH(Profile(device).finish(), Contains("nothing was launched"));
}

/// A program that leaves its input as it is, but needs it split in this way.
/// Each split is a dimension, a stride and a count.
static Program needing(std::string_view topology, std::vector<int64_t> whole,
                       const std::vector<std::array<int64_t, 3>> &splits) {
  std::vector<int64_t> part = whole, flat;
  for (auto [dim, stride, count] : splits) {
    part[dim] = (part[dim] + count - 1) / count;
    flat.insert(flat.end(), {dim, stride, count});
  }
  std::string type = fmt::format("i32[{}]", fmt::join(part, ","));
  if (!splits.empty())
    type += fmt::format(" of [{}] split [{}]", fmt::join(whole, ","),
                        fmt::join(flat, ","));
  return Program::assemble(fmt::format(".topology \"{0}\"\n.input x {1}\n"
                                       ".output y {1} overwrites x\nhalt",
                                       topology, type),
                           chip);
}

static Tensor counting(const std::vector<int64_t> &shape) {
  TensorType type = {ElementType::I32, shape};
  Ints values(type.byteSize() / 4);
  std::iota(values.begin(), values.end(), 1);
  return Tensor::copyOf(type, values);
}

TEST_CASE("resharding sends what each chip lacks", "[device]") {
  Device device(chip, {}, "2x2");
  DeviceBuffer x = device.put(counting({8, 8}));
  auto bytesSent = [&](const std::vector<std::array<int64_t, 3>> &splits) {
    LaunchResult result =
        device.run(needing("2x2", {8, 8}, splits), {{"x", x}});
    x = result.outputs[0];
    CHECK(valuesOf(x) == counting({8, 8}).values<int32_t>());
    return result.counters.iciBytes;
  };
  CHECK(bytesSent({{0, 1, 4}}) == 0);
  CHECK(bytesSent({{0, 2, 2}, {0, 1, 2}}) == 0);
  // From rows to columns, each chip keeps one of its four 2x2 pieces.
  CHECK(bytesSent({{1, 1, 4}}) == 4 * 3 * 16);
  CHECK(bytesSent({}) == 4 * 3 * 64);
  CHECK(bytesSent({{0, 1, 4}}) == 0);
  CHECK(device.counters().iciBytes == 4 * 3 * (16 + 64));
}

TEST_CASE("resharding keeps the values of uneven splits", "[device]") {
  std::mt19937 random(16);
  std::string_view topology = GENERATE("2x3:mesh", "2x3:torus");
  Device device(chip, {}, topology);
  for (int trial = 0; trial < 6; ++trial) {
    std::vector<int64_t> shape(1 + random() % 4);
    for (int64_t &extent : shape)
      extent = 1 + static_cast<int64_t>(random() % 7);
    DeviceBuffer x = device.put(counting(shape));
    for (int move = 0; move < 5; ++move) {
      std::vector<std::array<int64_t, 3>> splits;
      for (auto [stride, count] : {std::pair(3, 2), std::pair(1, 3)})
        if (size_t dim = random() % (shape.size() + 1); dim < shape.size())
          splits.push_back({static_cast<int64_t>(dim), stride, count});
      std::ranges::shuffle(splits, random);
      x = device.run(needing(topology, shape, splits), {{"x", x}}).outputs[0];
      REQUIRE(valuesOf(x) == counting(shape).values<int32_t>());
    }
  }
}

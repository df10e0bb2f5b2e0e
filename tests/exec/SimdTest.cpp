/// Every SIMD target that this host has gives the bits of plain scalar code.

#include "sim/exec/Elements.h"
#include "sim/exec/MatrixExecutor.h"
#include "sim/exec/ScalarExecutor.h"
#include "sim/exec/SimdLanes.h"

#include <catch2/catch.hpp>
#include <hwy/targets.h>

#include <cmath>
#include <random>

using namespace tpusim;

template <typename Check>
static void onEachSimdTarget(Check check) {
  for (int64_t target : hwy::SupportedAndGeneratedTargets()) {
    CAPTURE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    hwy::GetChosenTarget().DeInit();
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
  hwy::GetChosenTarget().DeInit();
}

static std::vector<float> normalValues(size_t count, float spread = 1) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return normal(random); });
  return values;
}

TEST_CASE("lanes compute what the scalar unit does", "[exec]") {
  constexpr int64_t count = 4 * laneGroup;
  std::vector<float> inputs = normalValues(6 * count, 20);
  std::ranges::copy(std::array{0.0F, -0.0F, INFINITY, NAN, 1e-40F, 3e9F},
                    inputs.begin());
  const auto *bytes = reinterpret_cast<const std::byte *>(inputs.data());
  std::array sources = {bytes, bytes + 8 * count, bytes + 16 * count};

  auto checkOp = [&](const TypedAluOp &alu) {
    std::vector<std::byte> lanes(8 * count);
    computeLanes(alu, lanes.data(), sources, count);
    for (int64_t lane = 0; lane < count; ++lane) {
      auto read = [&](ElementType type, const std::byte *start) {
        return loadScalar(type, start + lane * byteSizeOf(type));
      };
      int64_t expected =
          computeScalar(alu, {read(alu.operandType(0), sources[0]),
                              read(alu.operandType(1), sources[1]),
                              read(alu.operandType(2), sources[2])});
      int64_t actual = read(alu.resultType(), lanes.data());
      bool bothNan = isFloat(alu.resultType()) &&
                     std::isnan(fromBits<float>(expected)) &&
                     std::isnan(fromBits<float>(actual));
      if (actual != expected && !bothNan)
        FAIL(infoOf(alu.op).name << '.' << nameOf(alu.type) << " in lane "
                                 << lane);
    }
    SUCCEED();
  };
  onEachSimdTarget([&] {
    for (const AluOpInfo &info : aluOps())
      for (int type = 0; type < elementTypeCount; ++type)
        for (ElementType from :
             {ElementType::F32, ElementType::I64, ElementType::U32})
          if (contains(info.types, static_cast<ElementType>(type)))
            checkOp({info.op, static_cast<ElementType>(type), from});
  });
}

TEST_CASE("the edges of arithmetic are as documented", "[exec]") {
  using enum ElementType;
  auto compute = [](TypedAluOp alu, int64_t a, int64_t b = 0) {
    return computeScalar(alu, {a, b, 0});
  };
  CHECK(compute({AluOp::Div, I32}, 7, 0) == -1);
  CHECK(compute({AluOp::Div, I32}, INT32_MIN, -1) == INT32_MIN);
  CHECK(compute({AluOp::Rem, I64}, -7, 0) == -7);
  CHECK(compute({AluOp::Shl, I32}, 1, 32) == 0);
  CHECK(compute({AluOp::Shr, I32}, -8, 99) == -1);
  CHECK(compute({AluOp::Cvt, I8, F32}, toBits(1e9F)) == 127);
  CHECK(compute({AluOp::Cvt, I32, F32}, toBits(NAN)) == 0);
  // Halfway cases go to the even neighbour.
  CHECK(compute({AluOp::Cvt, BF16, F32}, 0x3f808000) == 0x3f800000);
  CHECK(compute({AluOp::Cvt, BF16, F32}, 0x3f818000) == 0x3f820000);
}

TEST_CASE("a row's sum has the same bits on every target", "[exec]") {
  std::vector<float> row = normalValues(1000);
  std::vector<float> sums;
  onEachSimdTarget([&] {
    reduceLanes(
        AluOp::Add, ElementType::F32, reinterpret_cast<std::byte *>(row.data()),
        {reinterpret_cast<std::byte *>(&sums.emplace_back(0)), 1, 1000, 0, 0});
  });
  CHECK(sums == std::vector(sums.size(), sums[0]));
  CHECK(sums[0] ==
        Approx(std::accumulate(row.begin(), row.end(), 0.0)).margin(1e-4));
}

TEST_CASE("the MXU sums rounded products from k = 0 upward", "[exec]") {
  auto [rows, depth, columns] = GENERATE(table<int64_t, int64_t, int64_t>(
      {{1, 1, 1}, {53, 37, 67}, {7, 128, 128}, {9, 19, 13}}));
  bool transposed = GENERATE(false, true);
  const int64_t weightsAt = rows * depth,
                resultAt = weightsAt + depth * columns;
  const std::vector<float> before = normalValues(resultAt + rows * columns);
  std::vector<float> expected = before;
  auto rounded = [&](int64_t at) {
    return widen(narrow<BFloat16>(before[at]));
  };
  forEachIndex({rows, columns}, [&](const Dims &at) {
    float sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += rounded(at[0] * depth + k) *
             rounded(weightsAt +
                     (transposed ? at[1] * depth + k : k * columns + at[1]));
    expected[resultAt + at[0] * columns + at[1]] += sum;
  });

  WeightLoad load = {ElementType::F32,
                     4 * weightsAt,
                     depth,
                     columns,
                     4 * (transposed ? depth : columns),
                     transposed};
  onEachSimdTarget([&] {
    std::vector<float> vmem = before;
    MatrixExecutor executor;
    Workers workers(3);
    executor.load(load, reinterpret_cast<std::byte *>(vmem.data()), workers);
    executor.multiply({ElementType::F32,
                       4 * resultAt,
                       0,
                       {rows},
                       {4 * columns},
                       {4 * depth},
                       true,
                       Part::Rounded,
                       load},
                      reinterpret_cast<std::byte *>(vmem.data()), workers);
    CHECK(vmem == expected);
  });
}

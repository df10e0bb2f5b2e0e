#include "sim/cost/MatrixUnitSpec.h"
#include "sim/target/TargetFile.h"

#include <catch2/catch.hpp>

using namespace tpusim;

/// Two cores, each with two 16 x 16 arrays. The counts below are derived by
/// hand.
static MatrixUnitSpec smallUnit(std::string_view more = "") {
  return MatrixUnitSpec(parseTarget(
      "cores = 2\n[mxu]\ncount = 2\nsize = 16\nrows_per_cycle = 2\n"
      "weight_rows_per_cycle = 1\npass_rows = 40\npass_gap_cycles = 5\n" +
          std::string(more),
      "small"));
}

TEST_CASE("the matrix unit has a rate for each type", "[target]") {
  using enum ElementType;
  MatrixUnitSpec mxu = smallUnit("int8_speedup = 4");
  for (ElementType type : {BF16, F16, F32})
    CHECK(mxu.peakMacsPerCycle(type) == 2 * 2 * 16 * 16 * 2);
  for (ElementType type : {I8, U8}) {
    CHECK(mxu.peakMacsPerCycle(type) == 4 * mxu.peakMacsPerCycle());
    CHECK_FALSE(smallUnit("int8_speedup = 0").supports(type));
  }
  for (ElementType type : {Bool, I16, I32, U64})
    CHECK_FALSE(mxu.supports(type));
}

TEST_CASE("a load and a matmul cost their rows", "[target]") {
  MatrixUnitSpec mxu = smallUnit("int8_speedup = 2");
  Matmul matmul = {.rows = {100},
                   .weights = mxu.firstTileOf(ElementType::BF16, 50, 3, false)};
  CHECK(mxu.costOf(matmul.weights).issueCycles == 16);
  matmul.weights.transposed = true;
  CHECK(mxu.costOf(matmul.weights).issueCycles == 3);

  CHECK(mxu.costOf(matmul).issueCycles == 50 + 3 * 5);
  CHECK(mxu.costOf(matmul).latencyCycles == 30);
  matmul.type = matmul.weights.type = ElementType::I8;
  CHECK(mxu.costOf(matmul).issueCycles == 25 + 2 * 5);
}

TEST_CASE("the slower type sets a product's rate", "[target]") {
  using enum ElementType;
  MatrixUnitSpec mxu = smallUnit("int4_speedup = 4\nfp8_speedup = 2");
  Matmul matmul = {.type = F8E4M3FN,
                   .rows = {80},
                   .weights = mxu.firstTileOf(F8E5M2, 50, 16, false)};
  CHECK(mxu.costOf(matmul).issueCycles == 20 + 5);
  matmul.weights.type = BF16;
  CHECK(mxu.costOf(matmul).issueCycles == 40 + 2 * 5);

  // A 4-bit tile is twice as deep, and its rows enter twice as fast.
  matmul = {
      .type = I4, .rows = {80}, .weights = mxu.firstTileOf(U4, 50, 16, false)};
  CHECK(matmul.weights.depth == 32);
  CHECK(mxu.costOf(matmul).issueCycles == 20 + 5);
  CHECK(mxu.costOf(matmul.weights).issueCycles == 8);
  CHECK(mxu.costOf(matmul.weights).vmemReadBytes == 256);
  CHECK_FALSE(mxu.supports(I8, I4));
}

TEST_CASE("a product is bound by its rows or by its loads", "[target]") {
  MatrixUnitSpec mxu = smallUnit();
  // These weights are 3 tiles deep and 2 tiles wide, so each array has 3 tiles.
  MatrixProduct product = {.rows = 1000, .depth = 40, .columns = 17};
  CHECK(mxu.cyclesOnCore(product) == 3 * 500);
  CHECK(mxu.streamingCyclesOnChip(product) == 3 * 500 / 2.0);
  product.rows = 2;
  CHECK(mxu.cyclesOnCore(product) == 3 * 16);
  CHECK(mxu.streamingCyclesOnChip(product) == 1.5);
  product.batches = 5;
  product.addends = 9;
  CHECK(mxu.cyclesOnCore(product) == 5 * 9 * 3 * 16);
  CHECK(mxu.streamingCyclesOnChip(product) == 5 * 9 * 1.5);
}

/// Any number of threads gives the bits of one, also where elements depend on
/// each other.

#include "sim/exec/MatrixExecutor.h"
#include "sim/exec/TransferExecutor.h"
#include "sim/exec/VectorExecutor.h"

#include <catch2/catch.hpp>

#include <random>

namespace tpusim {
namespace {

/// Calls `compute` on equal random memories, with one thread and with five.
void checkSameBits(std::mt19937 &random, auto compute) {
  std::vector<float> alone(1 << 19);
  for (float &value : alone)
    value = static_cast<float>(random() % 2001) / 1000 - 1;
  std::vector<float> shared = alone;
  Workers one(1), five(5);
  compute(reinterpret_cast<std::byte *>(alone.data()), one);
  compute(reinterpret_cast<std::byte *>(shared.data()), five);
  REQUIRE(std::memcmp(alone.data(), shared.data(),
                      alone.size() * sizeof(float)) == 0);
}

int64_t pick(std::mt19937 &random, std::initializer_list<int64_t> values) {
  return values.begin()[random() % values.size()];
}

} // namespace

TEST_CASE("workers cover a range once, also when nested", "[exec]") {
  Workers workers(4);
  std::vector<std::atomic<int>> visits(700);
  workers.share(7, 1e9, [&](int64_t first, int64_t end) {
    for (; first < end; ++first)
      workers.share(100, 1e9, [&](int64_t inner, int64_t innerEnd) {
        for (; inner < innerEnd; ++inner)
          ++visits[100 * first + inner];
      });
  });
  CHECK(std::count(visits.begin(), visits.end(), 1) == 700);
}

TEST_CASE("vector loops give the same bits on many threads", "[exec]") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    VectorLoop loop = {{pick(random, {1, 6}), pick(random, {9, 40}),
                        pick(random, {300, 1500})}};
    auto access = [&](Opcode opcode, int64_t address) {
      int64_t row = 4 * loop.shape[2];
      return VectorOp{.opcode = opcode,
                      .alu = {AluOp::Add, ElementType::F32},
                      .sources = {Operand::vector(0)},
                      .address = address,
                      .strides = {pick(random, {0, row, row * loop.shape[1]}),
                                  pick(random, {0, row, row}),
                                  pick(random, {0, 4, 4})}};
    };
    loop.body = {
        access(Opcode::VectorLoad, 0),
        {.alu = {AluOp::Tanh, ElementType::F32},
         .sources = {Operand::vector(0)}},
        access(trial % 2 == 0 ? Opcode::VectorStore : Opcode::VectorReduce,
               pick(random, {0, 6000, 600000}))};
    checkSameBits(random, [&](std::byte *vmem, Workers &workers) {
      computeLoop(loop, vmem, workers);
    });
  }
}

TEST_CASE("products give the same bits on many threads", "[exec]") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 40; ++trial) {
    WeightLoad load = {ElementType::F32,
                       0,
                       pick(random, {77, 256}),
                       pick(random, {50, 200, 256}),
                       1024,
                       trial % 2 == 0};
    Matmul matmul = {ElementType::F32,
                     pick(random, {300000, 1200000}),
                     300000,
                     {pick(random, {1, 3}), pick(random, {5, 130})},
                     {pick(random, {0, 1024, 140000}), 1024},
                     {140000, 1024},
                     true,
                     Part::Rounded,
                     load};
    checkSameBits(random, [&](std::byte *vmem, Workers &workers) {
      MatrixExecutor executor;
      executor.load(load, vmem, workers);
      executor.multiply(matmul, vmem, workers);
    });
  }
}

TEST_CASE("copies give the same bits on many threads", "[exec]") {
  std::mt19937 random(3);
  Transfer transfer = {.type = ElementType::F32, .fill = 0x3f800000};
  for (const CopyRuns &runs :
       {CopyRuns{900000}, CopyRuns{1000, {1, 700}, {0, 1200}, {0, 1000}},
        CopyRuns{1000, {700}, {600}, {1000}}})
    for (bool fills : {false, true})
      checkSameBits(random, [&](std::byte *memory, Workers &workers) {
        movePiece(transfer,
                  {0, fills ? std::nullopt : std::optional<int64_t>(0), runs},
                  memory + 1000000, fills ? nullptr : memory, workers);
      });
}

} // namespace tpusim

/// The MXU's closed-form timing and its SIMD values, against an array that is
/// stepped cycle by cycle and PE by PE.

#include "tests/model/TestChip.h"

#include <catch2/catch.hpp>
#include <fmt/format.h>

#include <bit>
#include <deque>
#include <random>

using namespace tpusim;
using namespace tpusim::testing;

namespace {

using Row = std::vector<float>;
using Matrix = std::vector<Row>;

struct Tile {
  Matrix weights; ///< k x size
  Matrix rows;    ///< m x k
};

/// Activations move right and sums move down, one PE a cycle. Each PE has a
/// spare weight, and swaps it in when a tile's first row reaches it. Row i of
/// the array is fed i cycles late, and so is column j of the weights.
class SystolicArray {
public:
  SystolicArray(size_t size, const std::vector<Tile> &tiles)
      : size(size), tiles(tiles), pes(size, std::vector<Pe>(size)) {
    size_t rows = 0;
    for (const Tile &tile : tiles)
      rows += tile.rows.size();
    results.assign(rows, Row(size));
    for (size_t pending = rows * size; pending > 0; ++cycles)
      pending -= step();
  }

  Matrix results;
  int64_t cycles = 0;

private:
  struct Activation {
    float value = 0;
    int row = -1; ///< Among all the results; -1 for a bubble.
    bool startsTile = false;
  };
  struct Pe {
    float weight = 0, spare = 0, sum = 0;
    Activation passing;
  };
  struct Feed {
    const Row *values = nullptr;
    int index = -1;
    bool startsTile = false;
  };

  /// A tile streams once all its weights have been sent, and the next tile's
  /// follow its first row into the array.
  void control() {
    Feed row, weights;
    if (streaming < loading) {
      const Matrix &rows = tiles[streaming].rows;
      row = {&rows[nextRow], resultRow++, nextRow == 0};
      started = streaming + 1;
      if (++nextRow == rows.size()) {
        ++streaming;
        nextRow = 0;
      }
    }
    if (loading < tiles.size() && loading <= started) {
      weights = {&tiles[loading].weights[nextWeightRow],
                 static_cast<int>(nextWeightRow)};
      if (++nextWeightRow == tiles[loading].weights.size()) {
        ++loading;
        nextWeightRow = 0;
      }
    }
    rowFeeds.push_front(row);
    weightFeeds.push_front(weights);
  }

  /// Returns how many results left the bottom row.
  size_t step() {
    control();
    size_t finished = 0;
    const auto before = pes;
    for (size_t i = 0; i < size; ++i) {
      for (size_t j = 0; j < size; ++j) {
        Pe &pe = pes[i][j];
        pe.passing = j > 0 ? before[i][j - 1].passing : fedInto(i);
        if (pe.passing.startsTile)
          pe.weight = pe.spare;
        pe.sum =
            (i > 0 ? before[i - 1][j].sum : 0) + pe.passing.value * pe.weight;
        if (j < weightFeeds.size() &&
            weightFeeds[j].index == static_cast<int>(i))
          pe.spare = (*weightFeeds[j].values)[j];
        if (i + 1 == size && pe.passing.row >= 0) {
          results[pe.passing.row][j] = pe.sum;
          ++finished;
        }
      }
    }
    return finished;
  }

  Activation fedInto(size_t i) const {
    if (i >= rowFeeds.size() || !rowFeeds[i].values)
      return {};
    const Feed &feed = rowFeeds[i];
    return {i < feed.values->size() ? (*feed.values)[i] : 0, feed.index,
            feed.startsTile};
  }

  size_t size;
  const std::vector<Tile> &tiles;
  std::vector<std::vector<Pe>> pes;
  std::deque<Feed> rowFeeds, weightFeeds; ///< The newest first.
  size_t loading = 0, streaming = 0, started = 0;
  size_t nextWeightRow = 0, nextRow = 0;
  int resultRow = 0;
};

/// Values that bf16 holds exactly, but whose sums round in f32.
Matrix randomMatrix(std::mt19937 &random, size_t rows, size_t columns,
                    Row &all) {
  std::lognormal_distribution<float> magnitude(0, 3);
  Matrix matrix(rows, Row(columns));
  for (Row &row : matrix) {
    for (float &value : row) {
      auto bits = std::bit_cast<uint32_t>(magnitude(random)) & 0xffff0000;
      all.push_back(
          value = std::bit_cast<float>(bits | (random() % 2 ? 1U << 31 : 0)));
    }
  }
  return matrix;
}

} // namespace

TEST_CASE("the MXU matches an array stepped PE by PE", "[model]") {
  std::mt19937 random(GENERATE(range(0U, 40U)));
  const size_t size = 2 + random() % 11;
  constexpr size_t resultsAt = 0x100000;
  std::vector<Tile> tiles(1 + random() % 5);
  Row data;
  size_t resultRows = 0;
  std::string work;
  for (Tile &tile : tiles) {
    // Two rows at least, so that the scalar unit keeps ahead of the array.
    size_t depth = 2 + random() % (size - 1), rows = 1 + random() % 25;
    work += fmt::format("mxu.load.f32 0, vmem[{}], k={}, n={}, stride={}\n",
                        4 * data.size(), depth, size, 4 * size);
    tile.weights = randomMatrix(random, depth, size, data);
    work += fmt::format("mxu.matmul.f32 0, vmem[{}], vmem[{}], rows=[{}], "
                        "dest_strides=[{}], source_strides=[{}]\n",
                        resultsAt + 4 * size * resultRows, 4 * data.size(),
                        rows, 4 * size, 4 * depth);
    tile.rows = randomMatrix(random, rows, depth, data);
    resultRows += rows;
  }

  Result result =
      run(fmt::format(R"(
      .input data f32[{0}]
      .output out f32[{1}]
      s.buffer r0, data
      dma.copy.f32 vmem[0], hbm[r0], shape=[{0}], sem=0
      sem.wait 0, 1
      {2}
      s.buffer r0, out
      dma.copy.f32 hbm[r0], vmem[{3}], shape=[{1}], sem=0
      sem.wait 0, 1)",
                      data.size(), resultRows * size, work, resultsAt),
          {{"data", tensorOf(ElementType::F32, data)}},
          {fmt::format("mxu.size={}", size)});

  SystolicArray array(size, tiles);
  Row expected;
  for (const Row &row : array.results)
    expected.insert(expected.end(), row.begin(), row.end());
  CHECK(result.outputs[0].values<float>() == expected);
  CHECK(result.counters.breakdown.mxu == array.cycles);
}

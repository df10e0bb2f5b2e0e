#include "sim/cost/MatrixUnitSpec.h"

#include <numeric>

namespace tpusim {

int64_t MatrixUnitSpec::alignment() const {
  return std::lcm(tileDepth(), tileWidth());
}

WeightLoad MatrixUnitSpec::firstTileOf(ElementType type, int64_t depth,
                                       int64_t columns, bool transposed) const {
  return {.type = type,
          .depth = std::min(depth, tileDepth()),
          .columns = std::min(columns, tileWidth()),
          .transposed = transposed};
}

int64_t MatrixUnitSpec::speedupOf(ElementType type) const {
  if (!contains(types::matrix, type))
    return 0;
  // Any float enters the array as bf16.
  return isFloat(type) ? 1 : mxu.int8Speedup;
}

int64_t MatrixUnitSpec::peakMacsPerCycle(ElementType type) const {
  return cores * mxu.count * macsPerRow() * mxu.rowsPerCycle * speedupOf(type);
}

Cost MatrixUnitSpec::costOf(const WeightLoad &load) const {
  int64_t rate =
      mxu.weightRowsPerCycle * std::max<int64_t>(speedupOf(load.type), 1);
  return {.issueCycles =
              ceilDiv(load.transposed ? load.columns : load.depth, rate),
          .vmemReadBytes = load.depth * load.columns * byteSizeOf(load.type)};
}

Cost MatrixUnitSpec::costOf(const Matmul &matmul) const {
  int64_t rows = matmul.rows.product();
  int64_t speedup = std::max<int64_t>(speedupOf(matmul.type), 1);
  int64_t handOvers = ceilDiv(rows, mxu.passRows * speedup);
  int64_t resultBytes = rows * matmul.weights.columns * Matmul::resultBytes;
  return {.issueCycles = ceilDiv(rows, mxu.rowsPerCycle * speedup) +
                         handOvers * mxu.passGapCycles,
          .latencyCycles = latencyCycles(),
          .vmemReadBytes =
              rows * matmul.weights.depth * byteSizeOf(matmul.type) +
              (matmul.accumulate ? resultBytes : 0),
          .vmemWriteBytes = resultBytes};
}

Cycle MatrixUnitSpec::cyclesOnCore(const MatrixProduct &product) const {
  // The tiles that add to one result run in turn. The MXUs share out the tiles
  // of different results, and the rows that stream through them.
  int64_t inTurn = product.addends * ceilDiv(product.depth, tileDepth());
  int64_t shared = product.batches * ceilDiv(product.columns, tileWidth());
  Cost load = costOf(firstTileOf(ElementType::BF16, product.depth,
                                 product.columns, product.transposed));
  return inTurn *
         std::max(ceilDiv(shared * product.rows, mxu.count * mxu.rowsPerCycle),
                  ceilDiv(shared, mxu.count) * load.issueCycles);
}

double
MatrixUnitSpec::streamingCyclesOnChip(const MatrixProduct &product) const {
  return static_cast<double>(product.batches * product.addends * product.rows) *
         static_cast<double>(roundUp(product.depth, tileDepth()) *
                             roundUp(product.columns, tileWidth())) /
         static_cast<double>(peakMacsPerCycle());
}

} // namespace tpusim

#pragma once

#include "sim/exec/Workers.h"
#include "sim/isa/Operations.h"

#include <cstddef>
#include <vector>

namespace tpusim {

/// Some of the results of a matmul instruction.
struct ResultRange {
  int64_t firstRow, endRow, firstColumn, endColumn;
};

/// Computes the values of one MXU. Each result is a sum from k = 0 upward,
/// whatever the host's SIMD width and however many threads there are.
/// Footprints must lie within `vmem`.
class MatrixExecutor {
public:
  void load(const WeightLoad &load, const std::byte *vmem, Workers &workers);
  void multiply(const Matmul &matmul, std::byte *vmem, Workers &workers);

  /// Guesses at the host's time.
  static double nanosecondsOf(const WeightLoad &load) {
    return real(load.depth * load.columns) / 2;
  }
  static double nanosecondsOf(const Matmul &matmul) {
    return real(matmul.rows.product() + 4) *
           real(matmul.weights.depth * matmul.weights.columns) / 40;
  }

  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };

private:
  /// It holds 32-bit elements, laid out for the SIMD target in use.
  std::vector<Line> weights;
};

} // namespace tpusim

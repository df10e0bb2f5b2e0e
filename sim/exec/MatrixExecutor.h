#pragma once

#include "sim/isa/Operations.h"

#include <cstddef>
#include <vector>

namespace tpusim {

/// Computes the values of one MXU. Each result is a sum from k = 0 upward,
/// whatever the host's SIMD width. Footprints must lie within `vmem`.
class MatrixExecutor {
public:
  void load(const WeightLoad &load, const std::byte *vmem);
  void multiply(const Matmul &matmul, std::byte *vmem);

private:
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };

  /// Both hold 32-bit elements, laid out for the SIMD target in use.
  std::vector<Line> weights;
  std::vector<Line> staging;
};

} // namespace tpusim

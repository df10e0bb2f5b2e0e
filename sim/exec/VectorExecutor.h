#pragma once

#include "sim/isa/Operations.h"

#include <cstddef>
#include <optional>
#include <vector>

namespace tpusim {

/// Computes the values of vector loops. It runs each operation over many lanes
/// at once, however few the target's registers have.
class VectorExecutor {
public:
  explicit VectorExecutor(int64_t registerCount)
      : registerCount(registerCount) {}

  /// An element that failed a `v.check` in the loop's body.
  struct FailedCheck {
    size_t position; ///< The index of the check in the body.
    int64_t value, limit;
  };

  /// The loop's footprint must lie within `vmem`. It stops at a failed check.
  std::optional<FailedCheck> run(const VectorLoop &loop, std::byte *vmem);

private:
  static constexpr int64_t batchLanes = 1024;

  struct alignas(64) Register {
    std::array<std::byte, 4 * batchLanes> bytes;
  };

  /// A rectangle in the loop's last two dimensions that is computed at once.
  /// `origin` is the index of its first element, in all dimensions.
  struct Batch {
    Dims origin;
    int64_t rows, columns;
  };

  using Sources = std::array<const std::byte *, 3>;

  std::byte *lanesOf(int64_t number) { return registers[number].bytes.data(); }
  void bindSources(const VectorLoop &loop, int64_t lanes);
  std::optional<FailedCheck> runBatch(const VectorLoop &loop,
                                      const Batch &batch, std::byte *vmem);
  void compute(const VectorOp &op, const Sources &sources, int64_t count);
  void writeIota(const VectorOp &op, const Batch &batch);

  int64_t registerCount;
  /// The target's registers, two for staging, then two for each immediate. A
  /// 64-bit value fills two neighbours.
  std::vector<Register> registers;
  std::vector<Sources> sourcesOfOps;
};

} // namespace tpusim

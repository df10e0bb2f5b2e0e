#pragma once

/// What a grid step costs besides its arithmetic, in any generated kernel.

#include "compiler/analysis/Access.h"

namespace tpuc {

/// What the scalar unit spends, about, on one grid step, on each of its buffers
/// and on each loop that it starts. A buffer of a deep pipeline counts twice.
constexpr double scalarCyclesPerStep = 30;
constexpr double scalarCyclesPerBuffer = 14;
constexpr double scalarCyclesPerLoop = 16;

/// The time of a step whose other units take `unitCycles`. The scalar unit runs
/// ahead of them, but it still delays them now and then, the more often the
/// more it has to do.
inline double withScalarCycles(double unitCycles, double scalarCycles) {
  return std::max(unitCycles + scalarCycles / 16, scalarCycles);
}

/// The DMA transfer of one block between a tensor and its buffer in VMEM.
struct BlockTransfer {
  /// The tensor lies in `home`, and the block has an extent for each of `axes`.
  /// Fails if that is more axes than one transfer can have.
  static std::optional<BlockTransfer> of(const Target &target, ElementType type,
                                         Space home, ArrayRef<Axis> axes,
                                         ArrayRef<int64_t> blockShape);

  /// The time it takes while `cores` share the HBM, if blocks are on average
  /// filled to the share `fill`.
  double cycles(double cores, double fill) const {
    return std::max(cores * fill * hbmCycles,
                    fill * issueCycles + startupCycles);
  }

  double hbmCycles = 0, issueCycles = 0, startupCycles = 0;
};

} // namespace tpuc

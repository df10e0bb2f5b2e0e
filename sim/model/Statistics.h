#pragma once

#include "sim/arch/Integers.h"

#include <vector>

namespace tpusim {

/// An array that an enumeration indexes. `Enum::Count` is its size.
template <typename Enum>
struct CyclesBy : std::array<Cycle, static_cast<size_t>(Enum::Count)> {
  Cycle &operator[](Enum key) { return this->data()[static_cast<int>(key)]; }
  Cycle operator[](Enum key) const {
    return this->data()[static_cast<int>(key)];
  }
};

/// The one thing that a cycle of the whole core is charged to. When several
/// apply, the first listed wins.
enum class Cause : uint8_t { Mxu, Vector, Scalar, Dma, Ici, Launch, Count };

/// What one core did while a kernel's label was current.
struct KernelStatistics {
  int64_t calls = 0;
  CyclesBy<Cause> breakdown{};
  int64_t instructions = 0;
  int64_t usefulMacs = 0;
  int64_t hbmReadBytes = 0;
  int64_t hbmWriteBytes = 0;
};

/// One entry for each of the program's kernel labels, and a last one for a
/// program that has none.
using CoreStatistics = std::vector<KernelStatistics>;

} // namespace tpusim

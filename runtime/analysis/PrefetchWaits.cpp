#include "runtime/analysis/PrefetchWaits.h"

#include <cmath>
#include <numeric>

namespace tpusim {

/// How many kernels before its reader a prefetch is taken to hold up.
static constexpr size_t mostDelayed = 32;

void reassignPrefetchWaits(std::span<KernelRow> kernels,
                           std::span<const TensorRow> tensors,
                           const Target &target) {
  double roundTrips = 2 * target.cyclesOfNs(target.hbm.latencyNs);
  std::vector<Cycle> unexplained(kernels.size());
  for (size_t number = 0; number < kernels.size(); ++number) {
    KernelRow &row = kernels[number];
    const CyclesBy<Cause> &by = row.counted.breakdown;
    row.ownCycles = std::reduce(by.begin(), by.end());
    // A custom kernel keeps its cycles, which its lines add up to.
    if (row.label.isCustom || row.label.uses.empty())
      continue;
    double calls = real(row.counted.calls), own = roundTrips, ahead = 0;
    for (const TensorUse &use : row.label.uses) {
      // Data decides how much of its table a look-up reads.
      int64_t bytes = use.way == TensorUse::Way::Reads
                          ? std::min(use.bytes, row.counted.hbmReadBytes)
                          : use.bytes;
      if (tensors[use.tensor].isInHbm)
        (use.way == TensorUse::Way::Prefetched ? ahead : own) +=
            real(bytes) / target.sustainedHbmBytesPerCycle();
    }
    auto atMost = [](double cycles, Cycle limit) {
      return std::llround(std::min(cycles, real(limit)));
    };
    unexplained[number] = by[Cause::Dma] - atMost(own * calls, by[Cause::Dma]);
    ahead *= calls;
    for (size_t back = 0; back <= std::min(number, mostDelayed) &&
                          kernels[number - back].program == row.program;
         ++back) {
      Cycle taken = atMost(ahead, unexplained[number - back]);
      ahead = std::max(ahead - real(taken), 0.0);
      unexplained[number - back] -= taken;
      kernels[number - back].ownCycles -= taken;
      row.ownCycles += taken;
    }
  }
}

} // namespace tpusim

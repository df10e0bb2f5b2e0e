#include "runtime/Tally.h"

#include <numeric>

namespace tpusim {

static Tier tierByUse(const KernelStatistics &kernel) {
  if (kernel.breakdown[Cause::Mxu] > 0)
    return Tier::Matrix;
  if (kernel.breakdown[Cause::Vector] > 0)
    return Tier::Vector;
  return kernel.breakdown[Cause::Dma] > kernel.breakdown[Cause::Scalar]
             ? Tier::Dma
             : Tier::Scalar;
}

static void add(Breakdown &total, const CyclesBy<Cause> &cycles) {
  total.mxu += cycles[Cause::Mxu];
  total.vector += cycles[Cause::Vector];
  total.scalar += cycles[Cause::Scalar];
  total.dma += cycles[Cause::Dma];
  total.ici += cycles[Cause::Ici];
  total.launch += cycles[Cause::Launch];
}

Counters tally(const Executable &executable, const Target &target,
               const CoreStatistics &statistics) {
  Counters counters;
  counters.target = target.name;
  for (size_t i = 0; i < statistics.size(); ++i) {
    const KernelStatistics &kernel = statistics[i];
    if (kernel.calls == 0)
      continue;
    KernelLabel label = i < executable.kernels.size() ? executable.kernels[i]
                                                      : KernelLabel{"main"};
    Tier tier =
        label.tier == Tier::Unspecified ? tierByUse(kernel) : label.tier;
    Cycle cycles =
        std::reduce(kernel.breakdown.begin(), kernel.breakdown.end());
    counters.kernels.push_back({label.name, label.source, label.module,
                                std::string(nameOf(tier)), label.reason,
                                kernel.calls, cycles});
    counters.cycles += cycles;
    counters.instructions += kernel.instructions;
    add(counters.breakdown, kernel.breakdown);
    counters.mxu.usefulMacs += kernel.usefulMacs;
    counters.hbm.readBytes += kernel.hbmReadBytes;
    counters.hbm.writeBytes += kernel.hbmWriteBytes;
  }

  auto cycles = static_cast<double>(counters.cycles);
  counters.timeUs = cycles / target.clockMhz;
  counters.mxu.utilization =
      static_cast<double>(counters.mxu.usefulMacs) /
      (cycles * static_cast<double>(target.peakMacsPerCycle()));
  counters.hbm.utilization =
      static_cast<double>(counters.hbm.readBytes + counters.hbm.writeBytes) /
      (cycles * target.hbmBytesPerCycle());
  return counters;
}

} // namespace tpusim

#include "runtime/analysis/DeriveActivity.h"

#include "sim/cost/MatrixUnitSpec.h"

#include <cmath>
#include <numeric>

namespace tpusim {

static UnitCounters countUnit(const Unit &unit,
                              const CyclesBy<UnitState> &cycles) {
  UnitCounters counters = {unit.name, cycles[UnitState::Busy]};
  for (size_t state = 0; state < cycles.size(); ++state)
    if (auto key = static_cast<UnitState>(state);
        key != UnitState::Busy && cycles[key] > 0)
      counters.stalls[std::string(nameOf(key))] = cycles[key];
  return counters;
}

void derive(Activity &activity, const KernelStatistics &counted,
            int64_t neededHbmBytes, const Target &target,
            std::span<const Unit> units, int64_t chips) {
  const CyclesBy<Cause> &by = counted.breakdown;
  activity.cycles = std::reduce(by.begin(), by.end());
  activity.instructions = counted.instructions;
  activity.breakdown = {by[Cause::Mxu], by[Cause::Vector], by[Cause::Scalar],
                        by[Cause::Dma], by[Cause::Ici],    by[Cause::Launch]};
  activity.iciBytes = counted.iciBytes;
  activity.vmem = {counted.vmemReadBytes, counted.vmemWriteBytes,
                   counted.vmemPeakBytes};
  activity.cmem = {counted.cmemReadBytes, counted.cmemWriteBytes};
  activity.host = {counted.hostReadBytes, counted.hostWriteBytes,
                   counted.hostPeakBytes};
  for (size_t i = 0; i < units.size(); ++i)
    activity.units.push_back(countUnit(units[i], counted.units[i]));

  double cycles = real(std::max<int64_t>(activity.cycles, 1));
  double bytes = real(counted.hbmReadBytes + counted.hbmWriteBytes);
  double bytesPerCycle = target.hbmBytesPerCycle() * real(chips);
  MatrixUnitSpec mxu(target);
  double mxuFloor = 0;
  for (int type = 0; type < elementTypeCount; ++type)
    mxuFloor +=
        real(counted.usefulMacsByType[type]) /
        real(std::max<int64_t>(mxu.speedupOf(elementTypes[type].type), 1));
  mxuFloor /= real(mxu.peakMacsPerCycle() * chips);
  activity.mxu = {counted.usefulMacs, counted.paddedMacs, mxuFloor / cycles};
  activity.hbm = {.readBytes = counted.hbmReadBytes,
                  .writeBytes = counted.hbmWriteBytes,
                  .utilization = bytes / bytesPerCycle / cycles,
                  .neededBytes = neededHbmBytes};

  // A kernel whose operands were prefetched can be faster than HBM.
  double floor = std::clamp(
      std::ceil(std::max(mxuFloor, real(neededHbmBytes) / bytesPerCycle)), 1.0,
      cycles);
  activity.roofline.intensity =
      bytes > 0 ? 2 * real(counted.usefulMacs) / bytes : 0;
  activity.roofline.cycles = static_cast<int64_t>(floor);
  activity.roofline.distance = real(activity.cycles) / floor;
}

} // namespace tpusim

#include "runtime/report/Estimates.h"

#include "runtime/report/Tally.h"
#include "sim/cost/MatrixUnitSpec.h"

namespace tpusim {

static double real(int64_t count) { return static_cast<double>(count); }

static double areaOfChip(const Target &target) {
  double sramMib = real(target.vmemBytes() + target.smemBytes()) / 0x1p20;
  return real(MatrixUnitSpec(target).peakMacsPerCycle()) * target.area.macUm2 /
             1e6 +
         real(target.cores) *
             (sramMib * target.area.sramMm2PerMib + target.area.restOfCoreMm2);
}

static void addWork(std::map<std::string, double> &pj, const Target &target,
                    const KernelStatistics &work) {
  const Target::Energy &costs = target.energy;
  // The arrays spend their energy on padding and extra passes too.
  double int8Share =
      real(work.usefulInt8Macs) / real(std::max<int64_t>(work.usefulMacs, 1));
  pj["mxu"] += real(work.paddedMacs) *
               (int8Share * costs.int8MacPj + (1 - int8Share) * costs.macPj);
  std::vector<Unit> units = unitsOf(target);
  for (size_t i = 0; i < work.units.size(); ++i)
    if (units[i].kind == UnitKind::Vector)
      pj["vector"] += real(work.units[i][UnitState::Busy]) *
                      real(target.vector.sublanes * target.vector.lanes) *
                      costs.lanePj;
  pj["vmem"] +=
      real(work.vmemReadBytes + work.vmemWriteBytes) * costs.vmemPjPerByte;
  pj["hbm"] +=
      real(work.hbmReadBytes + work.hbmWriteBytes) * costs.hbmPjPerByte;
}

Estimates estimate(const Target &target, const PodStatistics &pod,
                   double timeUs) {
  Estimates result;
  for (size_t number = 0; number < pod.simulated.size(); ++number) {
    const PodStatistics::Chip &chip = pod.simulated[number];
    std::map<std::string, double> pj = {
        {"idle", target.energy.idleW * timeUs * 1e6}};
    for (const CoreStatistics &core : chip.cores)
      addWork(pj, target, sumOf(core));
    for (int64_t bytes : chip.linkBytes)
      pj["ici"] += real(bytes) * target.energy.iciPjPerByte;
    double copies = real(std::ranges::count(pod.standIns, number));
    for (const auto &[part, amount] : pj)
      result.energyUjByPart[part] += copies * amount / 1e6;
  }
  for (const auto &[part, amount] : result.energyUjByPart)
    result.energyUj += amount;
  result.powerW = timeUs > 0 ? result.energyUj / timeUs : 0;
  result.areaMm2 = real(std::ssize(pod.standIns)) * areaOfChip(target);
  return result;
}

} // namespace tpusim

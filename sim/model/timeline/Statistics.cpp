#include "sim/model/timeline/Statistics.h"

#include <algorithm>

namespace tpusim {

void addWork(KernelStatistics &total, const KernelStatistics &part,
             int64_t times) {
  using S = KernelStatistics;
  for (int64_t S::*count :
       {&S::instructions, &S::usefulMacs, &S::paddedMacs, &S::extraPassMacs,
        &S::hbmBusyTime, &S::hbmReadBytes, &S::hbmWriteBytes, &S::cmemReadBytes,
        &S::cmemWriteBytes, &S::vmemReadBytes, &S::vmemWriteBytes, &S::iciBytes,
        &S::hostReadBytes, &S::hostWriteBytes})
    total.*count += times * part.*count;
  for (int type = 0; type < elementTypeCount; ++type)
    total.usefulMacsByType[type] += times * part.usefulMacsByType[type];
  total.vmemPeakBytes = std::max(total.vmemPeakBytes, part.vmemPeakBytes);
  total.hostPeakBytes = std::max(total.hostPeakBytes, part.hostPeakBytes);
}

} // namespace tpusim

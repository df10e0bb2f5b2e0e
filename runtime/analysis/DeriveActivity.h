#pragma once

#include "sim/model/timeline/Statistics.h"
#include "tpusim/Counters.h"

#include <span>

namespace tpusim {

/// Fills in all but the bound and the peak of HBM. `counted` has the work of so
/// many `chips`, and the cycles of one core.
void derive(Activity &activity, const KernelStatistics &counted,
            int64_t neededHbmBytes, const Target &target,
            std::span<const Unit> units, int64_t chips);

} // namespace tpusim

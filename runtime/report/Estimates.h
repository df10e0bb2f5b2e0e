#pragma once

#include "sim/model/timeline/Statistics.h"
#include "tpusim/Counters.h"

namespace tpusim {

Estimates estimate(const Target &target, const PodStatistics &pod,
                   double timeUs);

} // namespace tpusim

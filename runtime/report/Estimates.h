#pragma once

#include "sim/model/Statistics.h"
#include "tpusim/Counters.h"

namespace tpusim {

Estimates estimate(const Target &target, const PodStatistics &pod,
                   double timeUs);

} // namespace tpusim

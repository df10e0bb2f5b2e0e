#pragma once

#include "sim/arch/Executable.h"
#include "sim/model/Statistics.h"
#include "tpusim/Counters.h"

namespace tpusim {

/// Derives the public counters from what the model counted on `target`.
Counters tally(const Executable &executable, const Target &target,
               const CoreStatistics &statistics);

} // namespace tpusim

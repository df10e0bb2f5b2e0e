#pragma once

#include "sim/arch/Executable.h"
#include "sim/model/Statistics.h"
#include "tpusim/Counters.h"

namespace tpusim {

KernelStatistics sumOf(const CoreStatistics &kernels);

/// Derives the public counters from what the model counted on `target`, with
/// `hbmBytes` allocated.
Counters tally(const Executable &executable, const Target &target,
               const PodStatistics &pod, int64_t hbmBytes);

} // namespace tpusim

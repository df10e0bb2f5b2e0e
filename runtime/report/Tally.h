#pragma once

#include "sim/model/timeline/Statistics.h"
#include "sim/program/Executable.h"
#include "tpusim/Counters.h"

namespace tpusim {

KernelStatistics sumOf(const CoreStatistics &kernels);

/// Derives the public counters from what the model counted on `target`, with
/// `hbmBytes` allocated.
Counters tally(const Executable &executable, const Target &target,
               const PodStatistics &pod, int64_t hbmBytes);

} // namespace tpusim

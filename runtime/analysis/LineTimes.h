#pragma once

#include "sim/model/timeline/Statistics.h"
#include "sim/program/SourceSites.h"
#include "tpusim/Counters.h"

namespace tpusim {

/// Adds the cycles of a custom kernel to its source lines. The lines of a
/// vector loop share its time by their operations. What belongs to no line,
/// such as the scalar unit's time, goes to the line that calls the kernel.
void addLineTimes(std::map<std::string, SourceLine> &lines,
                  const KernelLabel &label, const KernelStatistics &counted,
                  const SourceSites &sites);

} // namespace tpusim

#pragma once

#include "runtime/report/Report.h"
#include "sim/program/Executable.h"
#include "tpusim/RunOptions.h"

namespace tpusim {

/// Streams a timeline in the Trace Event Format's JSON, which Perfetto opens.
std::unique_ptr<Report> createTrace(const Executable &executable,
                                    const Target &target,
                                    const RunOptions::Trace &options);

} // namespace tpusim

#pragma once

#include "runtime/report/Report.h"
#include "sim/program/Executable.h"

namespace tpusim {

/// Throws unless the path is empty, a folder, or can become one.
void checkXprofFolder(const std::filesystem::path &folder);

/// Adds a run to a folder that `xprof --logdir` opens. Like JAX's profiler, it
/// names the run after the time of day. It never replaces one, since XProf
/// would go on showing what it has cached beside the old file.
std::unique_ptr<Report> createXprofRun(const Executable &executable,
                                       const Target &target,
                                       const std::filesystem::path &folder);

} // namespace tpusim

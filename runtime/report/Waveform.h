#pragma once

#include "runtime/report/Report.h"

#include <filesystem>
#include <memory>

namespace tpusim {

/// Streams a value change dump: the kernel's number, and each unit's state.
std::unique_ptr<Report> createWaveform(const Target &target,
                                       const std::filesystem::path &path);

} // namespace tpusim

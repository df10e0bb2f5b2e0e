#pragma once

#include "runtime/report/Report.h"

#include <filesystem>
#include <memory>

namespace tpusim {

/// Streams a value change dump: for each core of the first chip, the kernel's
/// number and each unit's state.
std::unique_ptr<Report> createWaveform(const Target &target, int64_t cores,
                                       const std::filesystem::path &path);

} // namespace tpusim

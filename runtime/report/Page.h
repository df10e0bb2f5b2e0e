#pragma once

#include "runtime/report/KernelCode.h"
#include "runtime/report/Report.h"

namespace tpusim {

/// One self-contained HTML page: Page.html, with the run's data as JSON.
std::unique_ptr<Report> createPage(const Executable &executable,
                                   KernelCode code, const Target &target,
                                   const std::filesystem::path &path);

} // namespace tpusim

#pragma once

#include "runtime/report/KernelCode.h"
#include "tpusim/Counters.h"

#include <nlohmann/json_fwd.hpp>

namespace tpusim {

/// What the page shows of the counters, in a form that stays small with tens of
/// thousands of kernels. `labels` gets, for each of the program's labels, the
/// number of its kernel or -1.
nlohmann::json pageDataOf(const Counters &counters,
                          const Executable &executable, const KernelCode &code);

} // namespace tpusim

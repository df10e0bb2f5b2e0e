#pragma once

#include "runtime/regress/Record.h"

#include <vector>

namespace tpusim {

/// By how much `after` takes longer, as a share of `before`'s time.
double slowdown(const Record &before, const Record &after);

/// As in "1,000 -> 1,100 cycles (+10.0%)".
std::string describeChange(const Record &before, const Record &after);

/// Lines of plain text: which cause moved, in which kernels, and whether the
/// code or the target changed.
std::vector<std::string> explain(const Record &before, const Record &after);

} // namespace tpusim

#pragma once

#include "sim/program/Executable.h"

namespace tpusim {

/// Returns a verified executable. Errors start with `origin` and the line.
Executable assemble(std::string_view text, std::string_view origin,
                    const Target &target);

} // namespace tpusim

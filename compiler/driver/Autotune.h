#pragma once

#include "compiler/driver/Compiler.h"

namespace tpusim {

/// Returns the options with which the simulator timed the model fastest, among
/// the block sizes that the cost model ranks highest. Pinned blocks stay.
tpuc::Options autotune(std::string_view source, std::string_view origin,
                       const tpuc::Options &options);

} // namespace tpusim

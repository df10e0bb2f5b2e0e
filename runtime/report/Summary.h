#pragma once

#include <cstdint>
#include <string>

namespace tpusim {

/// As in "1.5 MiB".
std::string spellBytes(int64_t bytes);

} // namespace tpusim

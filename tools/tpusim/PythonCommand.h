#pragma once

#include <string>
#include <vector>

namespace tpusim {

/// Runs a module of the Python package in this process's place. `what` names
/// the command in an error.
[[noreturn]] void becomePython(std::string_view what, const std::string &module,
                               const std::vector<std::string> &arguments);

} // namespace tpusim

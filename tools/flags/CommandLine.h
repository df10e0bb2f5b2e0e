#pragma once

#include <functional>

namespace CLI {
class App;
} // namespace CLI

namespace tpusim {

/// Parses the arguments and runs `action`, which returns the exit status. Turns
/// every failure into a message on stderr and its status.
int runTool(CLI::App &app, int argc, char **argv,
            const std::function<int()> &action);

} // namespace tpusim

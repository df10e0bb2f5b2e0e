#pragma once

#include <functional>

namespace CLI {
class App;
} // namespace CLI

namespace tpusim {

/// Runs a subcommand once its arguments are parsed, and returns the exit
/// status.
using Command = std::function<int()>;

/// Each declares its arguments on the subcommand.
Command declareRun(CLI::App &app);
Command declareLlm(CLI::App &app);
Command declareRegress(CLI::App &app);
Command declareDiff(CLI::App &app);
Command declareSweep(CLI::App &app);
Command declareTargets(CLI::App &app);
Command declareReference(CLI::App &app);

} // namespace tpusim

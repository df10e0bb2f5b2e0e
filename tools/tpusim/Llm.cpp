#include "tools/tpusim/Commands.h"
#include "tools/tpusim/PythonCommand.h"

#include <CLI/CLI.hpp>

namespace tpusim {

/// Python has the options of this command, and its help.
Command declareLlm(CLI::App &app) {
  app.set_help_flag();
  app.prefix_command();
  return [&app]() -> int {
    becomePython("tpusim llm", "tpusim._llm", app.remaining());
  };
}

} // namespace tpusim

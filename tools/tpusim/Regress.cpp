#include "runtime/regress/Gate.h"
#include "tools/tpusim/Commands.h"

#include <CLI/CLI.hpp>

namespace tpusim {

Command declareRegress(CLI::App &app) {
  auto arguments = std::make_shared<GateOptions>();
  app.add_option("SUITE", arguments->suite, "A .toml file")->required();
  app.add_flag("--update", arguments->update,
               "Write SUITE.baseline.json from this run");
  app.add_option("--junit", arguments->junit, "Write the results as JUnit XML");
  app.add_option("--markdown", arguments->markdown,
                 "Write the results as a Markdown table");
  app.add_option("-j,--jobs", arguments->jobs,
                 "Kernels at a time; one for each CPU by default")
      ->check(CLI::PositiveNumber);
  return [arguments] { return runGate(*arguments) ? 0 : 1; };
}

} // namespace tpusim

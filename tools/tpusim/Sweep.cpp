#include "tools/tpusim/Commands.h"
#include "tools/tpusim/PythonCommand.h"

#include <CLI/CLI.hpp>

namespace tpusim {
namespace {

struct Arguments {
  std::string sweep, cluster;
  unsigned jobs = 0;
};

} // namespace

Command declareSweep(CLI::App &app) {
  auto arguments = std::make_shared<Arguments>();
  app.add_option("SWEEP", arguments->sweep,
                 "A .toml file with models and a grid of settings")
      ->required();
  CLI::Option *cluster = app.add_option(
      "--cluster", arguments->cluster,
      "The address of a Dask scheduler, whose workers have tpusim");
  app.add_option("-j,--jobs", arguments->jobs,
                 "Points at once on this machine; default: one for each core")
      ->check(CLI::PositiveNumber)
      ->excludes(cluster);
  // The driver is Python, which Dask needs.
  return [arguments]() -> int {
    becomePython("a sweep", "tpusim._sweep",
                 {arguments->sweep, arguments->cluster,
                  std::to_string(arguments->jobs)});
  };
}

} // namespace tpusim

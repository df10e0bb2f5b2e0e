#include "sim/support/Errors.h"
#include "sim/support/Process.h"
#include "tools/tpusim/Commands.h"

#include <CLI/CLI.hpp>

#include <cstring>
#include <unistd.h>

namespace tpusim {
namespace {

struct Arguments {
  std::string sweep, cluster;
  unsigned jobs = 0;
};

/// The driver is Python, which Dask needs, and takes this process's place.
int sweep(const Arguments &arguments) {
  std::string python = findPython(), jobs = std::to_string(arguments.jobs);
  if (runProcess({python, "-P", "-c", "import tpusim"}).status != 0)
    throw badInput("a sweep needs the Python package tpusim, which {} lacks; "
                   "TPUSIM_PYTHON may name another Python",
                   python);
  std::array<const char *, 8> command = {python.c_str(),
                                         "-P",
                                         "-m",
                                         "tpusim._sweep",
                                         arguments.sweep.c_str(),
                                         arguments.cluster.c_str(),
                                         jobs.c_str(),
                                         nullptr};
  execvp(command[0], const_cast<char *const *>(command.data()));
  throw badInput("cannot start {}: {}", python, std::strerror(errno));
}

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
  return [arguments] { return sweep(*arguments); };
}

} // namespace tpusim

#include "tools/flags/CommandLine.h"

#include "sim/support/Process.h"
#include "tpusim/Error.h"

#include <CLI/CLI.hpp>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace tpusim {

int runTool(CLI::App &app, int argc, char **argv,
            const std::function<int()> &action) {
  endWithParent();
  spdlog::set_default_logger(spdlog::stderr_logger_mt(app.get_name()));
  spdlog::set_pattern("%n: %l: %v");
  app.set_version_flag("--version", app.get_name() + " " TPUSIM_VERSION);
  constexpr int badInput = static_cast<int>(Error::Kind::BadInput);
  try {
    app.parse(argc, argv);
    int status = action();
    if (std::fflush(stdout) == 0)
      return status;
    spdlog::error("cannot write to standard output: {}", std::strerror(errno));
  } catch (const CLI::Success &request) {
    return app.exit(request);
  } catch (const CLI::ParseError &error) {
    spdlog::error("{}\nRun with --help for the usage.", error.what());
  } catch (const Error &error) {
    spdlog::error("{}", error.what());
    return static_cast<int>(error.kind());
  } catch (const std::bad_alloc &) {
    spdlog::error("the host is out of memory");
  } catch (const std::system_error &error) {
    spdlog::error("{}", error.what());
  }
  return badInput;
}

} // namespace tpusim

#include "runtime/regress/Explanation.h"
#include "sim/support/Text.h"
#include "tools/tpusim/Commands.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

namespace tpusim {

Command declareDiff(CLI::App &app) {
  auto paths = std::make_shared<std::array<std::string, 2>>();
  app.add_option("A", (*paths)[0], "Counters from `tpusim run --json`")
      ->required();
  app.add_option("B", (*paths)[1], "Those to compare with them")->required();
  return [paths] {
    Record before = readCounters((*paths)[0]),
           after = readCounters((*paths)[1]);
    fmt::print("{}\n", describeChange(before, after));
    for (const std::string &line : explain(before, after))
      fmt::print("  {}\n", printable(line));
    return 0;
  };
}

} // namespace tpusim

#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tpusim {

/// One kernel of a suite on one target. Paths no longer depend on the suite's.
struct SuiteEntry {
  std::string name;
  std::filesystem::path model;
  std::vector<std::string> compilerArguments;
  double tolerance = 0; ///< A share of the baseline's time.
  /// As `tpusim run --input` takes them.
  std::vector<std::string> inputs;
  std::filesystem::path expected;
  double rtol = 0;
  double atol = 0;
};

std::vector<SuiteEntry> readSuite(const std::filesystem::path &path);

} // namespace tpusim

#pragma once

#include "runtime/tensors/InputArgument.h"
#include "sim/support/OutputPaths.h"

#include <filesystem>
#include <string>
#include <vector>

namespace tpusim {

/// One kernel of a suite on one target. Paths no longer depend on the suite's.
struct SuiteEntry {
  std::string name;
  std::filesystem::path model;
  /// If it is one of the steps that `tpusim llm` times, that step's name. The
  /// model may then be a Hugging Face name, and the arguments are that
  /// command's.
  std::string phase;
  std::vector<std::string> arguments;
  double tolerance = 0; ///< A share of the baseline's time.
  std::vector<InputArgument> inputs;
  std::filesystem::path expected;
  double rtol = 0;
  double atol = 0;
  int64_t maxCycles = 0; ///< 0 for no bound.
  /// Every file that measuring it reads.
  std::vector<FileUse> files;
};

std::vector<SuiteEntry> readSuite(const std::filesystem::path &path);

} // namespace tpusim

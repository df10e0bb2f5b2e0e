#pragma once

#include <filesystem>
#include <thread>

namespace tpusim {

/// The flags of `tpusim regress`.
struct GateOptions {
  std::filesystem::path suite, junit, markdown;
  bool update = false;
  unsigned jobs = std::thread::hardware_concurrency();
};

/// Measures a suite, compares it with its baseline, and prints and writes the
/// results. Returns whether every entry passes.
bool runGate(const GateOptions &options);

} // namespace tpusim

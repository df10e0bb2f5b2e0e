#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace tpusim {

using CyclesByCause = std::map<std::string, int64_t>;

/// As much of a run's counters as is needed to explain a change in its time.
struct Record {
  struct Kernel {
    CyclesByCause breakdown;
    std::string code;
  };

  std::string target;
  /// Empty if it was stored without one.
  std::string schedule;
  std::map<std::string, double> settings;
  /// Whether it was stored without some of them, by a simulator that modelled
  /// less.
  bool lackedSettings = false;
  int64_t cycles = 0;
  double timeUs = 0;
  /// Of a language model's decode or training step, or else 0. It is not
  /// stored.
  double tokensPerSecond = 0;
  CyclesByCause breakdown;
  std::map<std::string, Kernel> kernels;
};

/// Reads what `tpusim run --json` wrote, or one `phase` of what `tpusim llm`
/// did.
Record readCounters(const std::filesystem::path &path,
                    const std::string &phase = "");

using Baseline = std::map<std::string, Record>;

Baseline readBaseline(const std::filesystem::path &path);
/// Sorted, with a line for each kernel, and written atomically.
void writeBaseline(const std::filesystem::path &path, const Baseline &baseline);

} // namespace tpusim

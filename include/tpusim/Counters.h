#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tpusim {

/// Cycles by their one cause. docs/counters.md defines each counter.
struct Breakdown {
  int64_t mxu = 0;
  int64_t vector = 0;
  int64_t scalar = 0;
  int64_t dma = 0;
  int64_t ici = 0;
  int64_t launch = 0;
};

struct KernelCounters {
  std::string name;
  std::string source;
  std::string module;
  std::string tier;
  std::string reason; ///< Why the tier is "scalar", if it is.
  int64_t calls = 0;
  int64_t cycles = 0;
};

struct Counters {
  std::string target;
  bool computedValues = false;
  int64_t cycles = 0;
  double timeUs = 0;
  int64_t instructions = 0;
  Breakdown breakdown;

  struct Mxu {
    int64_t usefulMacs = 0;
    double utilization = 0;
  } mxu;

  struct Hbm {
    int64_t readBytes = 0;
    int64_t writeBytes = 0;
    double utilization = 0;
    int64_t peakBytes = 0;
  } hbm;

  /// Those that ran, in the program's order.
  std::vector<KernelCounters> kernels;

  /// Equal runs give equal text.
  std::string json() const;
  /// One screen for a terminal.
  std::string summary() const;
};

} // namespace tpusim

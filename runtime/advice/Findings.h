#pragma once

#include "runtime/advice/Advisor.h"

#include <functional>

namespace tpusim {

/// A kind of waste, and what to do about it.
struct Remedy {
  /// Findings on one line add up, or else those in the whole model.
  enum class Scope : uint8_t { Line, Model };

  std::string_view kind;
  Scope scope;
  std::string_view change;
  /// If so, it ranks as if it gained half as much.
  bool isLaborious = false;
};

struct Gain {
  double cycles = 0;
  int64_t hbmBytes = 0;

  auto operator<=>(const Gain &) const = default;
};

/// Adds up equal findings. Where they differ, the kernel that gains the most
/// speaks for all.
class Findings {
public:
  /// `describe` gives the finding, and is called only if that will be needed.
  void add(const Remedy &remedy, const ExaminedKernel &kernel, Gain gain,
           const std::function<std::string()> &describe);
  /// Those that are worth the trouble, the best first.
  std::vector<Advice> ranked(const Counters &run) &&;

private:
  struct Entry {
    Advice advice;
    bool isLaborious = false;
    double cycles = 0;
    /// By the program, since only one at a time holds its tensors.
    std::map<size_t, double> hbmBytes;
    std::optional<Gain> mostOfOne;
  };

  /// By the kind, the change and the source lines.
  std::map<std::array<std::string_view, 4>, Entry> entries;
};

} // namespace tpusim

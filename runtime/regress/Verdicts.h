#pragma once

#include "runtime/regress/Measure.h"

namespace tpusim {

struct Verdict {
  /// The first three fail the gate.
  enum Kind { Failed, Slower, New, Faster, Stale, Same };

  std::string name;
  Kind kind = Same;
  std::string headline;
  std::vector<std::string> explanation;

  /// Once the baseline is updated, only what could not be measured fails.
  bool fails(bool updated) const { return kind <= (updated ? Failed : New); }
};

/// The suite's entries in order, then the baseline's that the suite lacks.
std::vector<Verdict> judge(const std::vector<SuiteEntry> &entries,
                           const std::vector<Measurement> &measurements,
                           const Baseline &baseline);

std::string printAsText(const std::vector<Verdict> &verdicts);
std::string printAsMarkdown(const std::vector<Verdict> &verdicts);

std::string printAsJunit(const std::vector<Verdict> &verdicts,
                         std::string_view suite, bool updated);

} // namespace tpusim

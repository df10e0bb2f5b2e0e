#pragma once

#include "runtime/regress/Record.h"
#include "runtime/regress/Suite.h"

#include <optional>

namespace tpusim {

/// A record, or why there is none: the kernel did not compile, faulted, or gave
/// wrong values.
struct Measurement {
  std::optional<Record> record;
  std::string failure;
};

/// Compiles and runs each entry in child processes, `jobs` at a time.
std::vector<Measurement> measure(const std::vector<SuiteEntry> &entries,
                                 unsigned jobs);

} // namespace tpusim

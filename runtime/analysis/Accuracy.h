#pragma once

/// What `./dev validate` has recorded in validation/errors.json.

#include "runtime/analysis/Rows.h"

namespace tpusim {

/// How all of some launches were compiled.
struct Compilation {
  /// Absent if they differ.
  std::optional<Policy> policy;
  std::string departures;
};

/// Sets `schedule` and `accuracy`. The error of a run is that of each kind of
/// work, weighted by its share of the cycles.
void describeAccuracy(Counters &counters, const Compilation &compilation,
                      const Target &target);

/// One phrase on the error of a preset.
std::string validationOf(std::string_view preset);

} // namespace tpusim

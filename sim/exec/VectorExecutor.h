#pragma once

/// Computes the values of vector loops.

#include "sim/exec/Workers.h"
#include "sim/isa/Operations.h"

#include <cstddef>
#include <optional>

namespace tpusim {

/// An element that failed a `v.check` in a loop's body.
struct FailedCheck {
  size_t position; ///< The index of the check in the body.
  int64_t value, limit;
};

bool hasChecks(const VectorLoop &loop);
/// A guess at the host's time.
double nanosecondsOf(const VectorLoop &loop);

/// The loop's footprint must lie within `vmem`. It stops at a failed check. The
/// bits are the same for any number of threads.
std::optional<FailedCheck> computeLoop(const VectorLoop &loop, std::byte *vmem,
                                       Workers &workers);

} // namespace tpusim

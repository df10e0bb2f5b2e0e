#pragma once

#include "sim/model/core/Semaphores.h"
#include "sim/model/timeline/Launch.h"

namespace tpusim {

/// Checks an instruction's footprint before it takes effect, and throws a fault
/// that names the address.
class AccessChecker {
public:
  AccessChecker(const Launch &launch, const Semaphores &semaphores);

  /// Each region must lie in its memory and, in HBM, in one buffer that allows
  /// the access. None may conflict with a transfer not yet waited for.
  void check(const Footprint &footprint) const;
  void check(const Region &region, bool write) const;
  /// Without regard to transfers.
  void checkBounds(const Region &region, bool write) const;

  /// The last buffer that starts at or below an HBM address, if any.
  std::optional<size_t> bufferAt(int64_t address) const;

private:
  std::string describe(const Region &region) const;

  const Launch &launch;
  const Semaphores &semaphores;
  /// The number of the buffer that starts at each address.
  std::map<int64_t, size_t> buffers;
};

} // namespace tpusim

#pragma once

#include "sim/model/interpreter/Work.h"
#include "sim/model/timeline/Launch.h"

namespace tpusim {

/// Checks an instruction's footprint before it takes effect, and throws a fault
/// that names the address.
class AccessChecker {
public:
  /// A transfer or a signal of this core that no wait has consumed. A transfer
  /// owns its bytes for that long, so whether a program races does not depend
  /// on timing.
  struct Promise {
    int64_t semaphore = 0, amount = 0;
    Footprint owned;
    size_t instruction = 0;
  };

  AccessChecker(const Launch &launch, int64_t hostBytes);

  void promise(Promise made);
  /// Consumes promises in order, as a wait does. Returns how much of `count`
  /// they have covered.
  int64_t consume(int64_t semaphore, int64_t count);
  const std::vector<Promise> &outstanding() const { return promises; }

  /// Each region must lie in its memory and, in HBM, in one buffer that allows
  /// the access. None may conflict with a transfer not yet waited for.
  void check(const Footprint &footprint) const;
  void check(const Region &region, bool write) const;
  /// The same for a footprint that is known to lie within VMEM.
  void checkRacesInVmem(const Footprint &footprint) const {
    for (const std::vector<Region> *regions :
         {&footprint.reads, &footprint.writes})
      for (const Region &region : *regions)
        for (const VmemSpan &span : ownedInVmem)
          if (span.meets({region.start, region.end}))
            return check(footprint);
  }
  /// Without regard to transfers.
  void checkBounds(const Region &region, bool write) const;

  /// The last buffer that starts at or below an HBM address, if any.
  std::optional<size_t> bufferAt(int64_t address) const;

private:
  std::string describe(const Region &region) const;

  const Launch &launch;
  int64_t hostBytes;
  std::vector<Promise> promises;
  /// For each promise, the span of all that it owns in VMEM.
  std::vector<VmemSpan> ownedInVmem;
  /// The number of the buffer that starts at each address.
  std::map<int64_t, size_t> buffers;
};

/// The fault of a `sem.idle` that finds a "transfer" or a "signal".
Error missingWait(const Executable &executable, std::string_view what,
                  size_t instruction, int64_t semaphore);

} // namespace tpusim

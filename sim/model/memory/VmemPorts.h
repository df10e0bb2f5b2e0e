#pragma once

#include "sim/cost/Costs.h"
#include "sim/model/memory/SharedPort.h"

namespace tpusim {

/// VMEM's read and write bandwidth, which the MXUs, the vector unit and DMA
/// share, first come first served.
class VmemPorts {
public:
  explicit VmemPorts(const Target &target)
      : reads(real(target.vmem.readBytesPerCycle)),
        writes(real(target.vmem.writeBytesPerCycle)) {}

  /// Books an instruction's bytes over its issue cycles, as `SharedPort` does.
  Cycle book(Cycle start, const Cost &cost) {
    return std::max(reads.book(start, cost.issueCycles, cost.vmemReadBytes),
                    writes.book(start, cost.issueCycles, cost.vmemWriteBytes));
  }

  void describe(Fingerprint &fingerprint) const {
    reads.describe(fingerprint);
    writes.describe(fingerprint);
  }

private:
  SharedPort reads, writes;
};

} // namespace tpusim

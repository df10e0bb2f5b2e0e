#pragma once

#include "sim/cost/Costs.h"

namespace tpusim {

/// VMEM's read and write bandwidth, which the MXUs, the vector unit and DMA
/// share, first come first served.
class VmemPorts {
public:
  explicit VmemPorts(const Target &target)
      : reads(target.vmem.readBytesPerCycle),
        writes(target.vmem.writeBytesPerCycle) {}

  /// Books an instruction's bytes, evenly over its issue cycles where there is
  /// room and later where there is not. Returns the cycle at which it ends.
  /// `start` never decreases from call to call.
  Cycle book(Cycle start, const Cost &cost) {
    return std::max(reads.book(start, cost.issueCycles, cost.vmemReadBytes),
                    writes.book(start, cost.issueCycles, cost.vmemWriteBytes));
  }

private:
  class Port {
  public:
    explicit Port(int64_t bytesPerCycle)
        : capacity(static_cast<double>(bytesPerCycle)) {}
    Cycle book(Cycle start, Cycle cycles, int64_t bytes);

  private:
    /// The rate booked from the end of the previous interval until this one's.
    struct Interval {
      Cycle end;
      double rate;
    };

    double capacity;
    std::vector<Interval> intervals;
  };

  Port reads, writes;
};

} // namespace tpusim

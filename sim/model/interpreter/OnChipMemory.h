#pragma once

#include "sim/exec/CoreValues.h"
#include "sim/model/memory/Cmem.h"

namespace tpusim {

/// The bytes of the memories on the chip, as one core sees them.
struct OnChipMemory {
  OnChipMemory(const Target &target, Cmem &cmem)
      : vmem(target.vmemBytes()), smem(target.smemBytes()), cmem(cmem) {}

  /// `space` is not HBM. The bytes are up to date with all instructions so far.
  std::byte *at(Space space, int64_t address) const {
    if (space == Space::Vmem)
      values->finish();
    return (space == Space::Vmem   ? vmem
            : space == Space::Smem ? smem
                                   : cmem.bytes)
               .data() +
           address;
  }

  ZeroedArray<std::byte> vmem, smem;
  Cmem &cmem;
  /// Each launch makes its own. It is the only other way to VMEM.
  std::unique_ptr<CoreValues> values;
};

} // namespace tpusim

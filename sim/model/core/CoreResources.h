#pragma once

#include "sim/model/core/Scoreboard.h"
#include "sim/model/memory/VmemPorts.h"
#include "sim/model/timeline/Ledger.h"

#include <cstdlib>
#include <memory>

namespace tpusim {

/// Zeroed memory that costs the host nothing until it is touched.
template <typename T>
class ZeroedArray {
public:
  explicit ZeroedArray(int64_t count)
      : storage(static_cast<T *>(
            std::calloc(std::max<int64_t>(count, 1), sizeof(T)))) {
    if (!storage)
      throw std::bad_alloc();
  }

  T *data() const { return storage.get(); }

private:
  struct Free {
    void operator()(T *pointer) const { std::free(pointer); }
  };
  std::unique_ptr<T, Free> storage;
};

/// What the units of one core share.
struct CoreResources {
  explicit CoreResources(const Target &target)
      : target(target), clock(target), ledger(target, clock), vmemPorts(target),
        vmem(target.vmemBytes()), smem(target.smemBytes()) {}

  /// `space` is VMEM or SMEM.
  std::byte *onChip(Space space, int64_t address) const {
    return (space == Space::Vmem ? vmem : smem).data() + address;
  }

  const Target &target;
  Clock clock;
  Ledger ledger;
  Scoreboard scoreboard;
  VmemPorts vmemPorts;
  ZeroedArray<std::byte> vmem, smem;
};

} // namespace tpusim

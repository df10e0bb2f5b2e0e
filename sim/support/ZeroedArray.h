#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <sys/mman.h>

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
    // Large pages spare the host many faults and misses of its TLB. But a small
    // program uses only the start of VMEM, and should not wait for one.
    constexpr uintptr_t page = 2 << 20;
    auto *bytes = reinterpret_cast<std::byte *>(storage.get());
    uintptr_t skipped = 2 * page - reinterpret_cast<uintptr_t>(bytes) % page;
    if (count * sizeof(T) >= skipped + page)
      madvise(bytes + skipped, (count * sizeof(T) - skipped) / page * page,
              MADV_HUGEPAGE);
  }

  T *data() const { return storage.get(); }

private:
  struct Free {
    void operator()(T *pointer) const { std::free(pointer); }
  };
  std::unique_ptr<T, Free> storage;
};

} // namespace tpusim

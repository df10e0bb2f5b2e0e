#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace tpuc {

/// Hands out address ranges, lowest first, and takes them back.
class Arena {
public:
  Arena(int64_t start, int64_t end) : start(start), end(end), peak(start) {}

  /// `bytes` is positive.
  std::optional<int64_t> allocate(int64_t bytes) {
    int64_t address = start;
    for (auto [first, last] : taken) {
      if (address + bytes <= first)
        break;
      address = last;
    }
    if (address + bytes > end)
      return std::nullopt;
    taken[address] = address + bytes;
    peak = std::max(peak, address + bytes);
    return address;
  }

  void release(int64_t address) { taken.erase(address); }
  int64_t takenBytes() const {
    int64_t bytes = 0;
    for (auto [first, last] : taken)
      bytes += last - first;
    return bytes;
  }
  int64_t capacityBytes() const { return std::max<int64_t>(end - start, 0); }
  int64_t peakBytes() const { return peak - start; }

private:
  int64_t start, end, peak;
  std::map<int64_t, int64_t> taken;
};

} // namespace tpuc

#pragma once

#include "sim/isa/Region.h"

#include <map>
#include <span>
#include <unordered_map>
#include <vector>

namespace tpusim {

/// Lets a launch update one chip's tensors in place, and still take the update
/// back if it fails. Each page is saved just before the first write to it, so
/// the cost follows the bytes that are written, and not the tensors' sizes.
class UndoLog {
public:
  /// `bytes` hold the values at `address`, and must outlive the log.
  void protect(int64_t address, std::span<std::byte> bytes);
  /// Call it before each write to HBM. It ignores what is not protected.
  void save(const Region &region);
  /// Restores all that was written, and starts anew.
  void rollBack();

private:
  static constexpr int64_t pageBytes = 4096;

  std::map<int64_t, std::span<std::byte>> tensors;
  /// The old contents, by the place that they go back to.
  std::unordered_map<std::byte *, std::vector<std::byte>> pages;
};

} // namespace tpusim

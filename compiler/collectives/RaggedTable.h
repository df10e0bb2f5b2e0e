#pragma once

#include <cstdint>

namespace tpuc {

/// The table of a ragged all_to_all, which has a column for each slice that a
/// chip sends. Its entries are i32, and count rows.
struct RaggedTable {
  enum Row : uint8_t { SourceOffset, Size, DestOffset };

  static constexpr int64_t entryBytes = 4;
  static constexpr int64_t bytesOf(int64_t slices) {
    return (DestOffset + 1) * slices * entryBytes;
  }
};

} // namespace tpuc

#pragma once

#include "sim/model/memory/OriginMap.h"

#include <array>
#include <span>
#include <unordered_map>

namespace tpusim {

/// What a timing-only run knows of one chip's HBM. It borrows the values that
/// the run was given, and keeps those that the run writes in pages of its own.
/// So it changes no buffer, and takes host memory only for what is known.
class KnownHbm {
public:
  /// A buffer whose contents come from outside the run.
  struct Given {
    int64_t bytes = 0;
    Origin origin = known;
    /// Null unless they are known. They must outlive the run.
    const std::byte *values = nullptr;
    /// Whether only the scalar unit gets the values. Copies of them in VMEM
    /// count as `skipped`.
    bool isWithheld = false;
  };

  /// Unless the run `followsTensors`, it keeps track of nothing that it writes
  /// to HBM or VMEM, and all of that counts as `skipped`.
  explicit KnownHbm(bool followsTensors)
      : followsTensors(followsTensors), written(unwrittenOrigin()) {}

  /// A buffer must start at a multiple of 4 KiB.
  void add(int64_t address, const Given &buffer, bool isWritable);

  Origin unwrittenOrigin() const {
    return followsTensors ? tensorData : skipped;
  }
  /// The map that holds the origins of the buffer at this address.
  OriginMap &originsAt(int64_t address);
  OriginMap &writtenOrigins() { return written; }
  bool isWithheld(int64_t address) const;

  /// These move values only. The caller looks after their origins.
  void read(int64_t address, std::span<std::byte> values) const;
  void write(int64_t address, std::span<const std::byte> values);

  const bool followsTensors;

private:
  static constexpr int64_t pageBytes = 4096;

  struct Entry {
    Given buffer;
    /// Absent if the buffer is writable.
    std::optional<OriginMap> origins;
  };

  std::map<int64_t, Entry> given;
  OriginMap written;
  std::unordered_map<int64_t, std::array<std::byte, pageBytes>> pages;
};

} // namespace tpusim

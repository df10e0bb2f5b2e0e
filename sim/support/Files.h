#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tpusim {

/// Read-only bytes that keep their storage alive.
struct SharedBytes {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;

  static SharedBytes adopt(std::vector<std::byte> storage);
  SharedBytes slice(size_t offset, size_t size) const {
    return {owner, bytes.subspan(offset, size)};
  }
  std::string_view text() const {
    return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
  }
};

/// Reads a whole file or pipe. Later changes to the file do not show in it.
SharedBytes readFile(const std::filesystem::path &path);

/// Throws to refuse a file. `start` is its first 64 KiB, or all of a shorter
/// one. A pipe's `size` is what has arrived so far.
using ReadCheck = std::function<void(std::string_view start, size_t size)>;

/// Reads a whole file, but lets `check` refuse it before the memory is spent.
SharedBytes readFile(const std::filesystem::path &path, const ReadCheck &check);

/// Refuses a file of more than `maxMib`. `what` is its kind, as in "a table".
SharedBytes readFile(const std::filesystem::path &path, size_t maxMib,
                     std::string_view what);

/// Replaces `path` on `commit`, so a failure or a kill leaves the old file and
/// nothing else. The new file keeps the old one's mode. Devices, pipes and open
/// descriptors such as /dev/stdout are written directly.
class AtomicFile {
public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile &) = delete;
  AtomicFile &operator=(const AtomicFile &) = delete;
  ~AtomicFile();

  /// Never throws, so that it can be called from a SystemC process. `commit`
  /// reports the first failure.
  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Writes zeros up to the next multiple of `alignment`.
  void align(size_t alignment);
  void commit();

private:
  [[noreturn]] void fail() const;

  std::filesystem::path path;
  std::filesystem::path destination; ///< `path` with links resolved.
  std::string temporary;             ///< Empty when writing directly.
  std::FILE *file = nullptr;
  size_t written = 0;
  int writeError = 0;
};

void writeFile(const std::filesystem::path &path, std::string_view text);

} // namespace tpusim

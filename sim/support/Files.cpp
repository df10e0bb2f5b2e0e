#include "sim/support/Files.h"

#include "sim/support/Errors.h"

#include <cerrno>
#include <cstring>
#include <future>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

namespace tpusim {

SharedBytes SharedBytes::adopt(std::vector<std::byte> storage) {
  auto owner = std::make_shared<std::vector<std::byte>>(std::move(storage));
  return {owner, *owner};
}

static constexpr size_t chunkBytes = 64 << 10;
static constexpr size_t maxStreamBytes = 1 << 30;

static Error unreadable() {
  return badInput("cannot read: {}", std::strerror(errno));
}

static size_t readChunk(std::FILE *file, std::span<std::byte> chunk) {
  size_t count = std::fread(chunk.data(), 1, chunk.size(), file);
  if (std::ferror(file))
    throw unreadable();
  return count;
}

/// Reads a pipe or a device, whose size shows only at its end.
static SharedBytes readStream(std::FILE *file, const ReadCheck &check) {
  std::vector<std::byte> bytes, chunk(chunkBytes);
  while (!std::feof(file)) {
    size_t count = readChunk(file, chunk);
    if (bytes.size() + count > maxStreamBytes)
      throw badInput("a pipe or device may give at most {} GiB; use a file",
                     maxStreamBytes >> 30);
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
    check(SharedBytes{nullptr, bytes}.text().substr(0, chunkBytes),
          bytes.size());
  }
  return SharedBytes::adopt(std::move(bytes));
}

/// Returns how many bytes there were. One processor copies only a few GB each
/// second, so the weights of a model are read by several.
static size_t readInParts(int descriptor, size_t offset,
                          std::span<std::byte> bytes) {
  constexpr size_t leastBytes = 32 << 20, mostParts = 8;
  size_t parts = std::clamp<size_t>(
      bytes.size() / leastBytes, 1,
      std::clamp<size_t>(std::thread::hardware_concurrency(), 1, mostParts));
  auto read = [=](size_t part) {
    size_t first = bytes.size() * part / parts, at = first;
    for (size_t end = bytes.size() * (part + 1) / parts; at < end;) {
      ssize_t count = pread(descriptor, &bytes[at], end - at,
                            static_cast<off_t>(offset + at));
      if (count < 0 && errno != EINTR)
        throw unreadable();
      if (count == 0)
        break;
      at += std::max<ssize_t>(count, 0);
    }
    return at - first;
  };
  std::vector<std::future<size_t>> others;
  for (size_t part = 1; part < parts; ++part)
    others.push_back(std::async(read, part));
  size_t count = read(0);
  for (std::future<size_t> &other : others)
    count += other.get();
  return count;
}

/// The bytes are copied. A mapping of the file would show whatever is written
/// to it later, and would crash its reader once the file became shorter.
static SharedBytes readRegular(std::FILE *file, const struct stat &before,
                               const ReadCheck &check) {
  size_t size = before.st_size;
  std::string start(std::min(size, chunkBytes), '\0');
  size_t count = readChunk(file, std::as_writable_bytes(std::span(start)));
  check(start, size);

  void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    throw unreadable();
  std::shared_ptr<void> owner(memory, [size](void *p) { munmap(p, size); });
  // With small pages, the faults would take longer than the copy.
  madvise(memory, size, MADV_HUGEPAGE);
  std::span bytes(static_cast<std::byte *>(memory), size);
  std::memcpy(memory, start.data(), count);
  count += readInParts(fileno(file), count, bytes.subspan(count));

  struct stat after{};
  if (count != size || fstat(fileno(file), &after) != 0 ||
      after.st_mtim.tv_sec != before.st_mtim.tv_sec ||
      after.st_mtim.tv_nsec != before.st_mtim.tv_nsec)
    throw badInput("the file changed while it was read");
  return {owner, bytes};
}

SharedBytes readFile(const std::filesystem::path &path,
                     const ReadCheck &check) {
  return at(path.string(), [&] {
    std::unique_ptr<std::FILE, int (*)(std::FILE *)> file(
        std::fopen(path.c_str(), "rbe"), std::fclose);
    struct stat status{};
    if (!file || fstat(fileno(file.get()), &status) != 0)
      throw unreadable();
    return S_ISREG(status.st_mode) && status.st_size > 0
               ? readRegular(file.get(), status, check)
               : readStream(file.get(), check);
  });
}

SharedBytes readFile(const std::filesystem::path &path, size_t maxMib,
                     std::string_view what) {
  return readFile(path, [&](std::string_view /*start*/, size_t size) {
    if (size > maxMib << 20)
      throw badInput("{} may have at most {} MiB", what, maxMib);
  });
}

SharedBytes readFile(const std::filesystem::path &path) {
  return readFile(path, [](std::string_view /*start*/, size_t /*size*/) {});
}

} // namespace tpusim

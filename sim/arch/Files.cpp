#include "sim/arch/Files.h"

#include "sim/arch/Errors.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

namespace tpusim {

SharedBytes SharedBytes::adopt(std::vector<std::byte> storage) {
  auto owner = std::make_shared<std::vector<std::byte>>(std::move(storage));
  return {owner, *owner};
}

static constexpr size_t maxStreamBytes = 1 << 30;

SharedBytes readFile(const std::filesystem::path &path) {
  auto unreadable = [&] {
    return badInput("{}: cannot read: {}", path.string(), std::strerror(errno));
  };
  std::unique_ptr<std::FILE, int (*)(std::FILE *)> file(
      std::fopen(path.c_str(), "rbe"), std::fclose);
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0)
    throw unreadable();

  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    size_t size = status.st_size;
    void *start =
        mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
    if (start == MAP_FAILED)
      throw unreadable();
    std::shared_ptr<void> owner(start, [size](void *p) { munmap(p, size); });
    return {owner, {static_cast<const std::byte *>(start), size}};
  }

  std::vector<std::byte> bytes;
  std::array<std::byte, 1 << 16> block{};
  while (!std::feof(file.get())) {
    size_t count = std::fread(block.data(), 1, block.size(), file.get());
    if (std::ferror(file.get()))
      throw unreadable();
    if (bytes.size() > maxStreamBytes)
      throw badInput("{}: a pipe or device may give at most {} GiB; use a file",
                     path.string(), maxStreamBytes >> 30);
    bytes.insert(bytes.end(), block.begin(), block.begin() + count);
  }
  return SharedBytes::adopt(std::move(bytes));
}

AtomicFile::AtomicFile(std::filesystem::path target) : path(std::move(target)) {
  static std::atomic<int> serial = 0;
  std::error_code ignored;
  auto status = std::filesystem::status(path, ignored);
  if (exists(status) && !is_regular_file(status)) {
    file = std::fopen(path.c_str(), "wbe");
  } else {
    destination = exists(status) ? canonical(path, ignored) : path;
    temporary =
        fmt::format("{}.{}-{}.tmp", destination.string(), getpid(), serial++);
    file = std::fopen(temporary.c_str(), "wbe");
  }
  if (!file)
    fail();
}

AtomicFile::~AtomicFile() {
  if (file)
    std::fclose(file);
  if (!temporary.empty())
    std::remove(temporary.c_str());
}

void AtomicFile::fail() const {
  throw badInput("{}: cannot write: {}", path.string(), std::strerror(errno));
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (writeError == 0 && !bytes.empty() &&
      std::fwrite(bytes.data(), bytes.size(), 1, file) != 1)
    writeError = errno;
  written += bytes.size();
}

void AtomicFile::align(size_t alignment) {
  write(std::string((alignment - written % alignment) % alignment, '\0'));
}

void AtomicFile::commit() {
  errno = writeError;
  if (writeError != 0 || std::fclose(std::exchange(file, nullptr)) != 0)
    fail();
  if (!temporary.empty() &&
      std::rename(temporary.c_str(), destination.c_str()) != 0)
    fail();
  temporary.clear();
}

void writeFile(const std::filesystem::path &path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

} // namespace tpusim

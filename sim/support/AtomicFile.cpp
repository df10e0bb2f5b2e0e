/// The bytes go to a file without a name, which vanishes with the process
/// however that ends. Only `commit` gives it a name.

#include "sim/support/Errors.h"
#include "sim/support/Files.h"
#include "sim/support/OutputPaths.h"

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <random>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <utility>

namespace tpusim {
namespace {

namespace fs = std::filesystem;

/// Holds signals back while a temporary name exists.
class SignalPause {
public:
  SignalPause() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
  }
  ~SignalPause() { pthread_sigmask(SIG_SETMASK, &previous, nullptr); }

private:
  sigset_t previous{};
};

/// One of our own descriptors is shared, so that both writers keep one position
/// in the file.
int openInPlace(const Destination &destination) {
  const fs::path &path = destination.path;
  if (destination.isDescriptor &&
      path.parent_path() == fs::canonical("/proc/self/fd")) {
    std::fflush(stdout);
    return fcntl(std::stoi(path.filename()), F_DUPFD_CLOEXEC, 0);
  }
  return open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
}

int createNew(const fs::path &path, mode_t mode) {
  return open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

/// Some file systems, NFS among them, lack O_TMPFILE. There the file loses its
/// name at once, and has to be copied to get one again.
int createNameless(const fs::path &temporary) {
  int file = open(temporary.parent_path().c_str(),
                  O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
  SignalPause pause;
  if (file < 0 && (file = createNew(temporary, 0600)) >= 0)
    unlink(temporary.c_str());
  return file;
}

/// Gives `file` the owner, the access list and the mode of `old`, if that
/// exists. If the old group cannot be kept, the new group gets no rights.
void inheritAccess(int file, const fs::path &old) {
  struct stat status{};
  if (stat(old.c_str(), &status) != 0)
    return;
  mode_t mode = status.st_mode & 0777;
  if (fchown(file, status.st_uid, status.st_gid) != 0 &&
      fchown(file, -1, status.st_gid) != 0)
    mode &= ~S_IRWXG;
  const char *key = "system.posix_acl_access";
  std::string list(1 << 16, '\0');
  if (ssize_t size = getxattr(old.c_str(), key, list.data(), list.size());
      size > 0)
    fsetxattr(file, key, list.data(), size, 0);
  else
    fremovexattr(file, key);
  fchmod(file, mode);
}

/// Makes the nameless `file` appear at `temporary`, as the successor of `old`.
bool giveName(int file, const fs::path &temporary, const fs::path &old) {
  inheritAccess(file, old);
  if (linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file).c_str(), AT_FDCWD,
             temporary.c_str(), AT_SYMLINK_FOLLOW) == 0)
    return true;
  int copy = createNew(temporary, access(old.c_str(), F_OK) == 0 ? 0600 : 0666);
  if (copy < 0)
    return false;
  inheritAccess(copy, old);
  ssize_t count = 1;
  for (off_t offset = 0; count > 0;)
    count = sendfile(copy, file, &offset, 1 << 30);
  return close(copy) == 0 && count == 0;
}

} // namespace

AtomicFile::AtomicFile(fs::path target) : path(std::move(target)) {
  Destination resolved = Destination::of(path);
  destination = resolved.path;
  std::error_code ignored;
  auto status = fs::status(destination, ignored);
  if (!resolved.isDescriptor && (!exists(status) || is_regular_file(status)))
    temporary =
        destination.parent_path() /
        fmt::format("tpusim-{}-{:x}.tmp", getpid(), std::random_device()());
  int opened =
      temporary.empty() ? openInPlace(resolved) : createNameless(temporary);
  if (opened < 0)
    fail();
  file = fdopen(opened, "wb");
  if (!file) {
    close(opened);
    fail();
  }
}

AtomicFile::~AtomicFile() {
  if (file)
    std::fclose(file);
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
  if (writeError != 0 || std::fflush(file) != 0)
    fail();
  SignalPause pause;
  if ((temporary.empty() || giveName(fileno(file), temporary, destination)) &&
      std::fclose(std::exchange(file, nullptr)) == 0 &&
      (temporary.empty() ||
       std::rename(temporary.c_str(), destination.c_str()) == 0))
    return;
  int cause = errno;
  unlink(temporary.c_str());
  errno = cause;
  fail();
}

void writeFile(const fs::path &path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

} // namespace tpusim

#include "sim/support/OutputPaths.h"

#include "sim/support/Errors.h"

#include <cstring>
#include <sys/stat.h>

namespace tpusim {

namespace fs = std::filesystem;

static Error unwritable(const fs::path &path, int code) {
  return badInput("{}: cannot write: {}", path.string(), std::strerror(code));
}

Destination Destination::of(const fs::path &path) {
  constexpr int maxLinks = 40; // As in Linux.
  std::error_code error;
  fs::path current = absolute(path, error);
  for (int links = 0; links <= maxLinks; ++links) {
    fs::path folder = canonical(current.parent_path(), error);
    if (error)
      throw unwritable(path, error.value());
    current = folder / current.filename();
    if (!is_symlink(current, error))
      return {current};
    if (folder.string().starts_with("/proc/") && folder.filename() == "fd")
      return {current, /*isDescriptor=*/true};
    current = folder / read_symlink(current, error);
  }
  throw unwritable(path, ELOOP);
}

/// A terminal or /dev/null holds nothing that could be lost, so it clashes
/// with nothing.
static bool clash(const fs::path &output, const fs::path &other) {
  struct stat first{}, second{};
  bool outputExists = stat(output.c_str(), &first) == 0;
  if (outputExists != (stat(other.c_str(), &second) == 0))
    return false;
  if (outputExists)
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino &&
           !S_ISCHR(first.st_mode);
  std::error_code ignored;
  return is_directory(absolute(other, ignored).parent_path(), ignored) &&
         Destination::of(output).path == Destination::of(other).path;
}

void checkOutputPaths(const std::vector<FileUse> &inputs,
                      const std::vector<FileUse> &outputs) {
  std::vector<FileUse> taken = inputs;
  for (const FileUse &output : outputs) {
    if (output.path.empty())
      continue;
    auto refuseClash = [&](const FileUse &other) {
      if (!other.path.empty() && clash(output.path, other.path))
        throw badInput("{}: {} would overwrite {}", output.path.string(),
                       output.role, other.role);
    };
    Destination destination = Destination::of(output.path);
    std::error_code ignored;
    if (is_directory(destination.path, ignored))
      throw unwritable(output.path, EISDIR);
    for (const FileUse &other : taken)
      refuseClash(other);
    // Replacing the file that the shell redirected to would lose what is
    // printed there.
    if (!destination.isDescriptor &&
        is_regular_file(destination.path, ignored)) {
      refuseClash({"the standard output", "/dev/stdout"});
      refuseClash({"the standard error", "/dev/stderr"});
    }
    taken.push_back(output);
  }
}

} // namespace tpusim

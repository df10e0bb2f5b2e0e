#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tpusim {

/// Where the bytes that are written to a path end up.
struct Destination {
  /// Absolute, and with every symbolic link followed, even one to a file that
  /// does not exist yet.
  std::filesystem::path path;
  /// Whether `path` is /proc/PID/fd/N, as it is for /dev/stdout. That stands
  /// for a file that is open already, which must not be replaced.
  bool isDescriptor = false;

  static Destination of(const std::filesystem::path &path);
};

/// A file that a command uses. One with an empty path was not asked for.
struct FileUse {
  /// What messages call it, as in "the model" or "--json".
  std::string role;
  std::filesystem::path path;
};

/// Throws if an output is also an input or another output, under any of its
/// names, or if it has no folder to go to. Call it before the work begins.
void checkOutputPaths(const std::vector<FileUse> &inputs,
                      const std::vector<FileUse> &outputs);

} // namespace tpusim

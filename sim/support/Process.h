#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tpusim {

struct ProcessResult {
  /// The exit status, or 128 plus the signal that ended it.
  int status = 0;
  std::string errorOutput;
};

/// Runs a program, found on the PATH unless it has a slash, without a shell.
/// Its standard output is dropped. A signal that ends this process ends the
/// program first.
ProcessResult runProcess(const std::vector<std::string> &command);

/// If another tool or the Python package started this one, makes it end when
/// that does, even by SIGKILL.
void endWithParent();

/// The folder that holds the running program.
std::filesystem::path programFolder();

/// The Python that has the package: `TPUSIM_PYTHON`, else that of the checkout
/// which built this program, else the one on the PATH.
std::string findPython();

/// A new folder that is removed, with its contents, on destruction, or when
/// SIGINT, SIGTERM, SIGHUP or SIGQUIT ends the process.
class TemporaryFolder {
public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder();

  std::filesystem::path operator/(const std::string &name) const {
    return folder / name;
  }

private:
  std::filesystem::path folder;
};

} // namespace tpusim

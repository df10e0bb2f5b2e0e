#pragma once

#include <stdexcept>
#include <string>

namespace tpusim {

/// The one exception that the libraries throw. The first line of `what()` names
/// the cause and the place.
class Error : public std::runtime_error {
public:
  /// The values are the exit statuses of the command-line tools.
  enum class Kind {
    CheckFailed = 1,   ///< A check that the caller asked for found a problem.
    BadInput = 2,      ///< Malformed or unsupported input.
    Fault = 3,         ///< The simulated program faulted or ran out of cycles.
    Interrupted = 130, ///< The caller asked the run to stop.
  };

  Error(Kind kind, const std::string &message)
      : std::runtime_error(message), errorKind(kind) {}

  Kind kind() const { return errorKind; }

private:
  Kind errorKind;
};

} // namespace tpusim

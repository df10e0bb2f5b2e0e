#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// What a location says about the model. Importers name an op "scope/op", as
/// JAX does, around the file and line that made it.
struct SourcePlace {
  std::string scope; ///< The module path, without JAX's "jit(f)" parts.
  std::string op;
  std::string file;
  unsigned line = 0;
  /// Absent unless the op is marked as part of a gradient.
  std::optional<tpusim::Phase> phase;

  static SourcePlace of(Location location);

  /// The scope as the user named it, without what JAX adds for transformations,
  /// loops and einsums. "transpose(jvp(Net))/while/body/fc" gives "Net/fc".
  std::string module() const;
  /// "file:line", or "" if there is no file.
  std::string fileAndLine() const;
  /// The same without the file's folder.
  std::string briefly() const;
  /// As in "fc/relu (model.py:12)", with the parts that are known.
  std::string describe() const;
  /// The message, after "file:line: " if there is a file.
  std::string before(StringRef message) const {
    return (file.empty() ? "" : fileAndLine() + ": ") + message.str();
  }
};

/// The innermost file and line in `location`, or null. Unlike MLIR's
/// `findInstanceOf`, it is safe for locations of any depth.
FileLineColRange findFileLocation(Location location);

/// The innermost line in `location` that is not in an installed package, as
/// `SourcePlace::briefly` spells it, or "".
std::string findUsersLine(Location location);

/// The op's location, named after the op if it has no name yet.
Location namedLocationOf(Operation *op);

} // namespace tpuc

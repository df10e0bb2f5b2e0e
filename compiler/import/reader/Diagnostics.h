#pragma once

#include "compiler/ir/Machine.h"
#include "tpusim/Error.h"

namespace tpuc {

/// Keeps the first error that MLIR reports, as "place: cause" and the line of
/// text that it is about.
class Diagnostics {
public:
  Diagnostics(MLIRContext &context, StringRef origin, StringRef source);

  tpusim::Error error() const {
    return {tpusim::Error::Kind::BadInput, message};
  }

private:
  void record(const Diagnostic &diagnostic);

  StringRef origin, source;
  std::string message;
  ScopedDiagnosticHandler handler;
};

} // namespace tpuc

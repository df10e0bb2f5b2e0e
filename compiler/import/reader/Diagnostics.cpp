#include "compiler/import/reader/Diagnostics.h"

#include "compiler/ir/Locations.h"

#include "llvm/Support/Regex.h"

#include <spdlog/spdlog.h>

namespace tpuc {

Diagnostics::Diagnostics(MLIRContext &context, StringRef origin,
                         StringRef source)
    : origin(origin), source(source),
      handler(&context,
              [this](Diagnostic &diagnostic) { record(diagnostic); }) {}

/// MLIR has three ways to say that it does not know an op.
static std::string reword(const std::string &cause) {
  SmallVector<StringRef> groups;
  llvm::Regex unknownOp(
      "^(custom op|unregistered operation|Dialect .* not found for "
      "custom op) '([^']*)'( is unknown| found in dialect| *$)");
  if (unknownOp.match(cause, &groups))
    return ("unsupported operation '" + groups[2] + "'").str();
  return cause;
}

static StringRef lineOf(StringRef text, unsigned number) {
  for (; number > 1 && !text.empty(); --number)
    text = text.split('\n').second;
  return text.split('\n').first.trim().take_front(200);
}

void Diagnostics::record(const Diagnostic &diagnostic) {
  SourcePlace place = SourcePlace::of(diagnostic.getLocation());
  std::string where = place.file.empty() ? origin.str() : place.fileAndLine();
  if (!place.scope.empty())
    where += " (" + place.scope + ")";
  std::string text = where + ": " + reword(diagnostic.str());
  if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
    return spdlog::warn("{}", text);
  if (!message.empty())
    return;
  message = text;
  StringRef line = lineOf(source, place.line);
  if (place.file == origin && place.line > 0 &&
      llvm::all_of(line, llvm::isPrint))
    message += ("\n  " + line).str();
}

} // namespace tpuc

#include "compiler/Reader.h"

#include "compiler/hlo/HloImport.h"
#include "sim/arch/Errors.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/SourceMgr.h"

#include <csignal>
#include <sys/time.h>

namespace tpuc {

/// Far above any real model, and far below what overflows a parser's stack.
static constexpr int maxNesting = 200;

static void checkNesting(StringRef text, StringRef origin) {
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"' || c == '\n')
      inString = c == '"' && !inString;
    else if (inString)
      i += c == '\\' ? 1 : 0;
    else if (text.substr(i).starts_with("//"))
      i = std::min(text.find('\n', i), text.size()) - 1;
    else if (text.substr(i).starts_with("->") ||
             text.substr(i).starts_with("<=") ||
             text.substr(i).starts_with(">= "))
      ++i;
    else if (StringRef("([{<").contains(c))
      ++depth;
    else if (StringRef(")]}>").contains(c))
      depth = std::max(depth - 1, 0);
    if (depth > maxNesting)
      throw tpusim::badInput("{}:{}: brackets are nested more than {} deep",
                             origin.str(), text.take_front(i).count('\n') + 1,
                             maxNesting);
  }
}

/// MLIR's readers and verifiers trust some of what they read, and our build of
/// them has no assertions. Bytecode that refers to itself keeps them busy for
/// ever, so they get some fifty times the processor time that they need.
static void guardUpstream(StringRef origin, size_t bytes,
                          function_ref<void()> action) {
  itimerval limit = {{}, {static_cast<time_t>(3 + bytes / 200'000), 0}},
            none = {};
  auto *previous = std::signal(SIGVTALRM, [](int) { std::abort(); });
  llvm::CrashRecoveryContext::Enable();
  setitimer(ITIMER_VIRTUAL, &limit, nullptr);
  bool returned = llvm::CrashRecoveryContext().RunSafely(action);
  setitimer(ITIMER_VIRTUAL, &none, nullptr);
  llvm::CrashRecoveryContext::Disable();
  std::signal(SIGVTALRM, previous);
  if (!returned)
    throw tpusim::badInput("{}: the file is malformed in a way that MLIR's "
                           "reader cannot describe",
                           origin.str());
}

OwningOpRef<ModuleOp> readModule(MLIRContext &context, StringRef source,
                                 StringRef origin) {
  source.consume_front("\xef\xbb\xbf");
  if (!source.starts_with("ML\xefR"))
    checkNesting(source, origin);
  OwningOpRef<ModuleOp> module;
  if (hlo::isHloText(source, origin)) {
    module = hlo::importText(context, source, origin);
    return succeeded(verify(*module)) ? std::move(module) : nullptr;
  }
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(source, origin), {});
  guardUpstream(origin, source.size(),
                [&] { module = parseSourceFile<ModuleOp>(sources, &context); });
  return module;
}

} // namespace tpuc

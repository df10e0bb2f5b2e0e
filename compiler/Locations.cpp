#include "compiler/Locations.h"

#include "llvm/Support/Path.h"

namespace tpuc {

/// Appends the names around `location`, callers first.
static void collectNames(Location location, SmallVectorImpl<StringRef> &parts) {
  if (auto named = dyn_cast<NameLoc>(location)) {
    // JAX wraps the scoped name in one for the primitive, which ends in ':'.
    if (named.getName().strref().ends_with(":"))
      collectNames(named.getChildLoc(), parts);
    else
      named.getName().strref().split(parts, '/', -1, /*KeepEmpty=*/false);
  } else if (auto call = dyn_cast<CallSiteLoc>(location)) {
    collectNames(call.getCaller(), parts);
    collectNames(call.getCallee(), parts);
  } else if (auto fused = dyn_cast<FusedLoc>(location)) {
    if (!fused.getLocations().empty())
      collectNames(fused.getLocations().front(), parts);
  }
}

SourcePlace SourcePlace::of(Location location) {
  SourcePlace place;
  SmallVector<StringRef> parts;
  collectNames(location, parts);
  llvm::erase_if(parts,
                 [](StringRef part) { return part.starts_with("jit("); });
  if (!parts.empty())
    place.op = parts.pop_back_val().str();
  place.scope = llvm::join(parts, "/");
  if (auto file = location->findInstanceOf<FileLineColRange>()) {
    place.file = file.getFilename().str();
    place.line = file.getStartLine();
  }
  return place;
}

std::string SourcePlace::fileAndLine() const {
  return file.empty() || line == 0 ? file : file + ":" + std::to_string(line);
}

std::string SourcePlace::briefly() const {
  return llvm::sys::path::filename(fileAndLine()).str();
}

Location namedLocationOf(Operation *op) {
  SmallVector<StringRef> parts;
  collectNames(op->getLoc(), parts);
  if (!parts.empty())
    return op->getLoc();
  return NameLoc::get(
      StringAttr::get(op->getContext(), op->getName().stripDialect()),
      op->getLoc());
}

} // namespace tpuc

#include "compiler/ir/Locations.h"

#include "llvm/Support/Path.h"

namespace tpuc {

/// Through aliases, a short file can hold a location that is endless for all
/// purposes. The searches below give up after this many of its parts, which is
/// more than the deepest real stack of calls has.
static constexpr int maxVisitedParts = 2000;

/// Appends the names around `location`, callers first.
static void collectNames(Location location, SmallVectorImpl<StringRef> &parts) {
  SmallVector<Location> pending = {location};
  for (int i = 0; i < maxVisitedParts && !pending.empty(); ++i) {
    Location next = pending.pop_back_val();
    if (auto named = dyn_cast<NameLoc>(next)) {
      // JAX wraps the scoped name in one for the primitive, which ends in ':'.
      if (named.getName().strref().ends_with(":"))
        pending.push_back(named.getChildLoc());
      else
        named.getName().strref().split(parts, '/', -1, /*KeepEmpty=*/false);
    } else if (auto call = dyn_cast<CallSiteLoc>(next)) {
      pending.append({call.getCallee(), call.getCaller()});
    } else if (auto fused = dyn_cast<FusedLoc>(next)) {
      if (!fused.getLocations().empty())
        pending.push_back(fused.getLocations().front());
    }
  }
}

FileLineColRange findFileLocation(Location location) {
  SmallVector<Location> pending = {location};
  for (int i = 0; i < maxVisitedParts && !pending.empty(); ++i) {
    Location next = pending.pop_back_val();
    if (auto file = dyn_cast<FileLineColRange>(next))
      return file;
    if (auto named = dyn_cast<NameLoc>(next))
      pending.push_back(named.getChildLoc());
    else if (auto call = dyn_cast<CallSiteLoc>(next))
      pending.append({call.getCaller(), call.getCallee()});
    else if (auto fused = dyn_cast<FusedLoc>(next))
      llvm::append_range(pending, llvm::reverse(fused.getLocations().take_front(
                                      maxVisitedParts - i)));
  }
  return {};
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
  if (auto file = findFileLocation(location)) {
    place.file = file.getFilename().str();
    place.line = file.getStartLine();
  }
  return place;
}

std::string SourcePlace::fileAndLine() const {
  return file.empty() || line == 0 ? file : file + ":" + std::to_string(line);
}

std::string SourcePlace::describe() const {
  return (scope.empty() ? "" : scope + "/") +
         (op.empty() ? "an operation" : op) +
         (file.empty() ? "" : " (" + briefly() + ")");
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

#include "compiler/ir/Locations.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Path.h"

namespace tpuc {

/// Through aliases, a short file can hold a location that is endless for all
/// purposes. The searches below give up after this many of its parts, which is
/// more than the deepest real stack of calls has.
static constexpr int maxVisitedParts = 2000;

/// The PyTorch importer wraps the locations of a backward pass in this name.
static constexpr StringLiteral backwardMark = "backward:";

/// Appends the names around `location`, callers first. Returns the phase that
/// they mark.
static std::optional<tpusim::Phase>
collectNames(Location location, SmallVectorImpl<StringRef> &parts) {
  std::optional<tpusim::Phase> phase;
  SmallVector<Location> pending = {location};
  for (int i = 0; i < maxVisitedParts && !pending.empty(); ++i) {
    Location next = pending.pop_back_val();
    if (auto named = dyn_cast<NameLoc>(next)) {
      StringRef name = named.getName();
      if (name == backwardMark || name.contains("transpose("))
        phase = tpusim::Phase::Backward;
      else if (name.contains("jvp(") && !phase)
        phase = tpusim::Phase::Forward;
      // JAX wraps the scoped name in one for the primitive, which ends in ':'.
      if (name.ends_with(":"))
        pending.push_back(named.getChildLoc());
      else
        name.split(parts, '/', -1, /*KeepEmpty=*/false);
    } else if (auto call = dyn_cast<CallSiteLoc>(next)) {
      pending.append({call.getCallee(), call.getCaller()});
    } else if (auto fused = dyn_cast<FusedLoc>(next)) {
      if (!fused.getLocations().empty())
        pending.push_back(fused.getLocations().front());
    }
  }
  return phase;
}

/// The innermost file and line that `suits`.
static FileLineColRange findFileLocation(Location location,
                                         function_ref<bool(StringRef)> suits) {
  SmallVector<Location> pending = {location};
  for (int i = 0; i < maxVisitedParts && !pending.empty(); ++i) {
    Location next = pending.pop_back_val();
    if (auto file = dyn_cast<FileLineColRange>(next);
        file && suits(file.getFilename()))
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

FileLineColRange findFileLocation(Location location) {
  return findFileLocation(location, [](StringRef) { return true; });
}

/// The model may have been exported on another machine, so only the path can
/// tell. The scripts that start installed commands are in a folder "bin", and
/// have no suffix.
static bool isUsersFile(StringRef file) {
  return !file.empty() && !file.starts_with("<frozen ") &&
         (file.ends_with(".py") || !file.rsplit('/').first.ends_with("/bin")) &&
         llvm::none_of(ArrayRef<StringRef>{"site-packages", "dist-packages",
                                           "/lib/python3"},
                       [&](StringRef folder) { return file.contains(folder); });
}

std::string findUsersLine(Location location) {
  FileLineColRange found = findFileLocation(location, isUsersFile);
  return found ? SourcePlace{.file = found.getFilename().str(),
                             .line = found.getStartLine()}
                     .briefly()
               : "";
}

/// Removes each "name(" of a transformation and its ")", and also the
/// function's name in "jit(f)".
static std::string withoutTransformations(StringRef scope) {
  enum class Bracket { Plain, Transformation, Jit };
  std::string text;
  SmallVector<std::pair<Bracket, size_t>> open;
  for (char c : scope) {
    Bracket bracket = Bracket::Plain;
    if (c == '(') {
      size_t start = text.find_last_of("/(") + 1;
      bracket =
          llvm::StringSwitch<Bracket>(StringRef(text).substr(start))
              .Cases({"jvp", "transpose", "vmap", "pmap", "remat", "shard_map"},
                     Bracket::Transformation)
              .Cases({"jit", "pjit"}, Bracket::Jit)
              .Default(Bracket::Plain);
      text.resize(bracket == Bracket::Plain ? text.size() : start);
      open.emplace_back(bracket, text.size());
    } else if (c == ')' && !open.empty()) {
      size_t start = 0;
      std::tie(bracket, start) = open.pop_back_val();
      text.resize(bracket == Bracket::Jit ? std::min(start, text.size())
                                          : text.size());
    }
    if (bracket == Bracket::Plain)
      text += c;
  }
  return text;
}

std::string SourcePlace::module() const {
  std::string text = withoutTransformations(scope);
  SmallVector<StringRef> parts, kept;
  StringRef(text).split(parts, '/', -1, /*KeepEmpty=*/false);
  for (size_t i = 0; i < parts.size(); ++i) {
    StringRef part = parts[i], next = i + 1 < parts.size() ? parts[i + 1] : "";
    if ((part == "while" && (next == "body" || next == "cond")) ||
        (part == "cond" && next.starts_with("branch_")))
      ++i;
    // A Flax module that calls its base class enters its scope twice.
    else if (!part.contains("->") && part != next &&
             !llvm::is_contained({"checkpoint", "rematted_computation",
                                  "remat2", "closed_call", "shard_map",
                                  "custom_jvp_call", "custom_vjp_call"},
                                 part))
      kept.push_back(part);
  }
  return llvm::join(kept, "/");
}

SourcePlace SourcePlace::of(Location location) {
  SourcePlace place;
  SmallVector<StringRef> parts;
  place.phase = collectNames(location, parts);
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

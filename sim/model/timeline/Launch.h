#pragma once

#include "sim/isa/Region.h"
#include "sim/model/timeline/Observer.h"
#include "sim/program/Executable.h"

#include <set>

namespace tpusim {

class Backlog;
class DecodedProgram;
class FastForward;
class KnownHbm;

/// Where one of the program's buffers lies in HBM.
struct Binding {
  int64_t address = 0;
  bool writable = false;
};

/// What becomes of the transfers and stores that carry a NaN out of VMEM. All
/// launches and chips of a run count them together.
struct NanWatch {
  /// In this many of the first such transfers, each NaN becomes 1.
  int64_t replaced = 0;
  /// Whether the next one ends the run.
  bool stops = false;
  int64_t seen = 0;
};

/// What a timing-only run takes for granted where it lacks a value.
struct Assumptions {
  /// The largest of some parts, as a multiple of their mean.
  double skew = 1;
  /// A sentence for each assumption that the run has made.
  std::set<std::string> made;
};

struct Launch {
  /// Verified, and alive until the run ends.
  const Executable *executable = nullptr;
  /// One for each buffer. Two may coincide, but must not otherwise overlap.
  std::vector<Binding> bindings;
  bool computeValues = true;
  /// Null if nobody looks for NaN.
  NanWatch *nanWatch = nullptr;
  size_t entry = 0;
  /// What watches each core, or nothing at all. Those of the first core also
  /// watch the chip's links.
  std::vector<std::vector<Observer *>> observers;
  int64_t chip = 0;
  /// The chip stands for all whose coordinates differ from its own by multiples
  /// of these, and so cannot know which of them it is. 0 for no others.
  Coordinates periods{};
  /// Each core calls it at a `halt` with `again`, and it returns when all have.
  /// Without it, cores go on by themselves.
  std::function<void()> awaitNextLaunch;
  /// If set, it is told of each write of values to this chip's HBM beforehand.
  std::function<void(const Region &)> beforeWrite;
  /// The chips of a pod can share these. By default, a chip makes its own, and
  /// computes on one thread.
  std::shared_ptr<DecodedProgram> decoded;
  std::shared_ptr<Backlog> backlog;

  /// The rest is for timing-only launches, which must have a `knownHbm`.
  KnownHbm *knownHbm = nullptr;
  /// How many known elements a core may move or compute in each kernel.
  int64_t elementsPerKernel = 0;
  /// Null if nothing may be assumed.
  Assumptions *assumptions = nullptr;
  /// Null if every command is simulated.
  FastForward *fastForward = nullptr;
  int64_t simulatedChips = 1;
  /// If set, it has an entry for each kernel.
  const std::vector<Omission> *omissions = nullptr;
  /// Whether the launch may approximate, as `RunOptions::sample` lets it.
  bool isSampled = false;

  std::span<Observer *const> observersOf(size_t core) const {
    return core < observers.size() ? observers[core]
                                   : std::span<Observer *const>();
  }
};

} // namespace tpusim

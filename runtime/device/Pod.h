#pragma once

#include "runtime/analysis/LayerSample.h"
#include "runtime/device/DeviceMemory.h"
#include "runtime/device/UndoLog.h"
#include "sim/model/memory/KnownHbm.h"
#include "sim/model/timeline/Launch.h"

#include <deque>

namespace tpusim {

/// How a simulation ends when its timing depends on a value that it lacks.
struct Undecided {
  Origin origin;
  /// What to report if the value cannot be had.
  Error error;
};

/// What a timing-only launch computes, besides the scalar registers and SMEM.
struct Knowledge {
  /// How many elements of known tensors a core may move or compute in each
  /// kernel. With 0, the launch does not follow tensors at all.
  int64_t elementsPerKernel = 0;
  /// Whether the floats that it was given count as known in VMEM.
  bool usesFloats = true;
  /// Absent if nothing may be assumed.
  std::optional<Assumptions> assumptions;
  /// One for each simulated chip. It lasts from the load entry to the main one.
  std::deque<KnownHbm> memories;
};

/// For each axis, the distance at which the program cannot tell two chips
/// apart, or 0 if it can tell them all apart. With `foldsLines`, an axis
/// without wraparound is taken to look the same from each chip, which is not
/// exact.
Coordinates periodsOf(const Executable &executable, bool foldsLines = false);

/// The chips that run a program, most often one, as SystemC modules around a
/// device's memory.
struct Pod {
  /// Runs the load entry or the main entry, in a simulation of its own. Throws
  /// if the program faults.
  std::variant<PodStatistics, Undecided> simulate(bool atLoad) const;
  /// Returns nothing if only a run without fast-forwarding can word its fault.
  std::optional<std::variant<PodStatistics, Undecided>>
  attempt(bool atLoad, bool mayFastForward) const;

  const Executable &executable;
  const Target *target = nullptr;
  /// One for each of the program's buffers.
  std::span<const std::shared_ptr<Allocation>> allocations;
  const RunOptions &options;
  bool computeValues = true;
  /// Chips that lie a multiple of these apart are simulated as one. The result
  /// is then undecided if the program tells them apart after all.
  Coordinates periods{};
  /// Needed unless values are computed.
  Knowledge *knowledge = nullptr;
  NanWatch *nanWatch = nullptr;
  /// One for each chip, or none.
  std::span<UndoLog> undoLogs;
  /// What watches each chip in the main entry. It may be empty.
  std::function<std::vector<Observer *>(int64_t chip, int64_t core)>
      observersOf;
  /// Null if all layers are simulated.
  const LayerSample *sample = nullptr;
};

} // namespace tpusim

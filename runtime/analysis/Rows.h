#pragma once

/// What a `Tally` keeps of its launches. The analyses of a report read these.

#include "sim/model/timeline/Statistics.h"
#include "sim/program/Executable.h"
#include "tpusim/Counters.h"

#include <span>

namespace tpusim {

/// A buffer or a temporary of some program.
struct TensorRow {
  /// A temporary has no name, and the role of scratch.
  std::string name;
  Buffer::Role role = Buffer::Role::Scratch;
  /// Of one chip's part.
  TensorType type;
  size_t program = 0;
  bool isInHbm = true;
  /// Whether it overwrites another buffer, or is overwritten.
  bool isDonated = false;
  int64_t bytesAtPeak = 0;
};

struct KernelRow {
  /// Its uses have the numbers of `TensorRow`s.
  KernelLabel label;
  std::string code;
  /// Counted from 1. The row that programs share has 0.
  size_t program = 0;
  KernelStatistics counted;
  int64_t hbmPeakBytes = 0;
  /// On all chips; see `NeededBytes`.
  int64_t neededHbmBytes = 0;
  std::map<std::string, SourceLine> lines;
  /// See `reassignPrefetchWaits`.
  Cycle ownCycles = 0;
};

/// Appends the program's buffers, and then its temporaries.
void appendTensors(const Executable &executable, size_t program,
                   std::vector<TensorRow> &tensors);

} // namespace tpusim

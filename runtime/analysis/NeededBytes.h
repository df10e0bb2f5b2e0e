#pragma once

#include "sim/model/timeline/Statistics.h"
#include "sim/program/Executable.h"

namespace tpusim {

/// The HBM traffic that the work of one launch needs, on all chips. Whatever
/// moves beyond that could be avoided.
struct NeededBytes {
  /// Each element that the launch uses of its inputs and weights is read once,
  /// and each that it changes of its outputs is written once.
  int64_t ofLaunch = 0;
  /// The same for each call of each kernel. Here the temporaries in HBM count
  /// too, since the kernel alone could not do without them.
  std::vector<int64_t> ofKernels;

  /// `kernels` has the work of all cores of all `chips`.
  static NeededBytes of(const Executable &executable,
                        const CoreStatistics &kernels, int64_t chips);
};

} // namespace tpusim

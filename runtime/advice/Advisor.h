#pragma once

#include "runtime/analysis/Demands.h"
#include "runtime/analysis/Rows.h"

namespace tpusim {

/// A kernel that ran, with all that is known of it.
struct ExaminedKernel {
  const KernelRow &row;
  const KernelCounters &counters;
  Demands demands;
};

/// The changes that would save at least 1% of the time or 5% of the HBM, the
/// best first. `run` has the totals.
std::vector<Advice> advise(std::span<const ExaminedKernel> kernels,
                           std::span<const TensorRow> tensors,
                           const Counters &run, const Target &target);

} // namespace tpusim

#pragma once

#include "runtime/analysis/Rows.h"

namespace tpusim {

/// Sets `ownCycles` for the kernels that ran, which are in their order.
///
/// A kernel's transfers queue behind the prefetches for later kernels, so a
/// tiny look-up can seem to take as long as the next layer's weights. Each
/// reader of a prefetched tensor takes over the waits of the kernels before it
/// that their own operands do not explain, up to the time of that prefetch.
void reassignPrefetchWaits(std::span<KernelRow> kernels,
                           std::span<const TensorRow> tensors,
                           const Target &target);

} // namespace tpusim

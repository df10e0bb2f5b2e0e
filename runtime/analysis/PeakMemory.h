#pragma once

#include "runtime/analysis/Rows.h"

namespace tpusim {

/// The tensors that are in one chip's HBM when `program` holds the most.
PeakMemory findPeakMemory(std::span<const KernelRow> kernels,
                          std::span<const TensorRow> tensors, size_t program);

} // namespace tpusim

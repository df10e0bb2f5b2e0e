#pragma once

/// The host's work of handing out tensors to chips, and gathering them.

#include "sim/program/Executable.h"
#include "tpusim/Tensor.h"

namespace tpusim {

/// Memory of our own, which starts with `initial` and is zero after it.
Tensor allocateTensor(const TensorType &type,
                      std::span<const std::byte> initial = {});

Tensor partOf(const Buffer &buffer, const Tensor &whole, int64_t chip);

/// `parts` has one for each chip. Where several have the same, the first
/// counts.
Tensor joinParts(const Buffer &buffer, std::span<const Tensor> parts);

} // namespace tpusim

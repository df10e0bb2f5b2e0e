#pragma once

#include "sim/support/Files.h"
#include "tpusim/Tensor.h"

namespace tpusim {

/// Throws unless a file's first bytes hold a valid header.
void checkNpyHeader(std::string_view start);

/// Takes either byte order, and C or Fortran order. A 2-byte void, which is how
/// NumPy saves ml_dtypes' bfloat16, is bf16.
Tensor parseNpy(const SharedBytes &file);
NamedTensors parseNpz(const SharedBytes &file, int64_t maxBytes = INT64_MAX);
void writeNpz(AtomicFile &file, const NamedTensors &tensors,
              std::span<const std::string> complexNames);

} // namespace tpusim

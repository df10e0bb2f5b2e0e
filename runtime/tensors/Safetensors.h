#pragma once

#include "sim/arch/Files.h"
#include "tpusim/Tensor.h"

namespace tpusim {

/// The tensors point into `file`.
NamedTensors parseSafetensors(const SharedBytes &file);
void writeSafetensors(AtomicFile &file, const NamedTensors &tensors);

} // namespace tpusim

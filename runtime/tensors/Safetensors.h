#pragma once

#include "sim/support/Files.h"
#include "tpusim/Tensor.h"

namespace tpusim {

/// From the file's first bytes. Throws if they give none, or too many.
uint64_t safetensorsHeaderBytes(std::string_view start);

/// The tensors point into `file`.
NamedTensors parseSafetensors(const SharedBytes &file);
void writeSafetensors(AtomicFile &file, const NamedTensors &tensors,
                      std::span<const std::string> complexNames);

} // namespace tpusim

#pragma once

#include "sim/program/Executable.h"
#include "sim/program/Interface.h"
#include "tpusim/Tensor.h"

namespace tpusim {

/// Decides what a name means if both an input and a weight of the model have
/// it.
enum class Given { InputsOrWeights, Weights };

/// Returns a user's tensors under the names of the buffers that they are for,
/// without the weights that the program does not use. Throws for an unknown
/// name, a wrong type, and two values for one buffer.
///
/// The i-th input also answers to `argi`, since whether a model carries names
/// depends on how it was exported.
NamedTensors matchTensors(const Executable &executable,
                          const Interface &interface,
                          const NamedTensors &tensors, Given given);

/// For the end of a message, as in "the program takes x: f32[8]".
std::string listInputs(const Executable &executable);

} // namespace tpusim

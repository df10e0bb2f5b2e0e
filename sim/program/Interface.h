#pragma once

#include <map>
#include <string>

namespace tpusim {

/// What a program file keeps about the model's own way of naming its tensors.
/// Only the host reads it: the chip knows nothing but buffers.
struct Interface {
  /// The names in the model's checkpoints that no buffer has. A tied weight
  /// maps to the buffer that holds it, and an unused one to the empty name.
  std::map<std::string, std::string, std::less<>> weightAliases;
  /// How the model was called, as JSON that the Python package writes and
  /// reads. For a program from MLIR, HLO or assembly, it is empty or only says
  /// which outputs are complex.
  std::string signature;
};

} // namespace tpusim

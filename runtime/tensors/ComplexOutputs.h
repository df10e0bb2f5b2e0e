#pragma once

/// To the chip, a tensor of complex64 is one of f32 with a last dimension of 2.
/// A program's signature tells the host which of its outputs are such.

#include <string>
#include <vector>

namespace tpusim {

/// Adds the numbers of those outputs to a signature, which may be empty.
std::string withComplexOutputs(const std::string &signature,
                               const std::vector<size_t> &numbers);
std::vector<size_t> complexOutputsOf(const std::string &signature);

} // namespace tpusim

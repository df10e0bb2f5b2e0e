#include "runtime/analysis/Rows.h"

namespace tpusim {

void appendTensors(const Executable &executable, size_t program,
                   std::vector<TensorRow> &tensors) {
  size_t first = tensors.size();
  for (const Buffer &buffer : executable.buffers) {
    // The scratch buffer only holds the temporaries, if those are known.
    bool isListed = !buffer.onlyAtLoad && !buffer.overwrites &&
                    (buffer.role != Buffer::Role::Scratch ||
                     executable.temporaries.empty());
    tensors.push_back({.name = buffer.name,
                       .role = buffer.role,
                       .type = buffer.type,
                       .program = program,
                       .isDonated = buffer.overwrites.has_value(),
                       .bytesAtPeak = isListed ? buffer.type.byteSize() : 0});
    if (buffer.overwrites)
      tensors[first + *buffer.overwrites].isDonated = true;
  }
  for (const auto &[type, isInHbm, bytesAtPeak] : executable.temporaries)
    tensors.push_back({.type = type,
                       .program = program,
                       .isInHbm = isInHbm,
                       .bytesAtPeak = bytesAtPeak});
}

} // namespace tpusim

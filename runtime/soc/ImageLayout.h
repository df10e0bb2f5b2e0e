#pragma once

#include "sim/program/Executable.h"
#include "sim/support/Errors.h"

namespace tpusim {

/// Where each buffer lies in an image whose header has so many bytes, and then
/// the image's end. An output that overwrites another buffer takes no room.
inline std::vector<int64_t> layOutImage(const Executable &executable,
                                        int64_t headerBytes) {
  constexpr int64_t alignmentBytes = 512;
  if (executable.topology.chips() > 1)
    throw badInput("the program is for {} chips, but an accelerator is one",
                   executable.topology.chips());
  std::vector<int64_t> offsets = {roundUp(headerBytes, alignmentBytes)};
  for (const Buffer &buffer : executable.buffers)
    offsets.push_back(offsets.back() +
                      (buffer.overwrites ? 0
                                         : roundUp(buffer.type.byteSize() + 1,
                                                   alignmentBytes)));
  return offsets;
}

} // namespace tpusim

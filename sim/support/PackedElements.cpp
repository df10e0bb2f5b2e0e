#include "sim/support/PackedElements.h"

#include <cstring>

namespace tpusim {

void copyPacked(std::byte *dest, int64_t destIndex, const std::byte *source,
                int64_t sourceIndex, int64_t count) {
  int64_t done = 0;
  if (count > 1 && (destIndex | sourceIndex) % 2 == 0) {
    done = count - count % 2;
    std::memcpy(dest + destIndex / 2, source + sourceIndex / 2, done / 2);
  }
  for (; done < count; ++done)
    writePacked(dest, destIndex + done, readPacked(source, sourceIndex + done));
}

} // namespace tpusim

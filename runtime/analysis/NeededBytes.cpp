#include "runtime/analysis/NeededBytes.h"

#include <cmath>

namespace tpusim {

using Way = TensorUse::Way;

NeededBytes NeededBytes::of(const Executable &executable,
                            const CoreStatistics &kernels, int64_t chips) {
  const std::vector<Buffer> &buffers = executable.buffers;
  std::vector<double> read(buffers.size()), written(buffers.size());
  NeededBytes needed;
  int64_t movedBytes = 0;
  bool knowsUses = false;
  for (size_t number = 0; number < kernels.size(); ++number) {
    const KernelStatistics &counted = kernels[number];
    const std::vector<TensorUse> &uses = executable.labelOf(number).uses;
    movedBytes += counted.hbmReadBytes + counted.hbmWriteBytes;
    knowsUses |= !uses.empty();
    auto bytesOf = [&](const TensorUse &use) {
      bool isInHbm =
          !use.isTemporary || executable.temporaries[use.tensor].isInHbm;
      return isInHbm ? real(use.bytes) * real(counted.calls * chips) : 0;
    };
    std::map<Way, double> declared;
    for (const TensorUse &use : uses)
      declared[use.way] += bytesOf(use);
    // A look-up, or a kernel that skips blocks, needs only what it moves.
    auto shareOf = [&](Way way) {
      int64_t moved =
          way == Way::Reads ? counted.hbmReadBytes : counted.hbmWriteBytes;
      return way == Way::Prefetched
                 ? 1
                 : std::min(1.0, real(moved) / std::max(declared[way], 1.0));
    };
    double own =
        uses.empty() ? real(counted.hbmReadBytes + counted.hbmWriteBytes) : 0;
    for (const TensorUse &use : uses) {
      double bytes = bytesOf(use) * shareOf(use.way);
      own += bytes;
      if (!use.isTemporary)
        (use.way == Way::Writes ? written : read)[use.tensor] += bytes;
    }
    needed.ofKernels.push_back(std::llround(std::min(own, 0x1p60)));
  }

  double bytes = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    double whole = real(buffers[i].type.byteSize()) * real(chips);
    if (buffers[i].role == Buffer::Role::Scratch)
      continue;
    if (buffers[i].role == Buffer::Role::Output)
      read[i] = 0;
    bytes += knowsUses ? std::min(read[i], whole) + std::min(written[i], whole)
                       : whole;
  }
  needed.ofLaunch = std::llround(std::min(bytes, real(movedBytes)));
  return needed;
}

} // namespace tpusim

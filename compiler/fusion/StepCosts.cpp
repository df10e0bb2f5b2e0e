#include "compiler/fusion/StepCosts.h"

#include "sim/cost/Costs.h"

namespace tpuc {

std::optional<BlockTransfer> BlockTransfer::of(const Target &target,
                                               ElementType type, Space home,
                                               ArrayRef<Axis> axes,
                                               ArrayRef<int64_t> blockShape) {
  tpusim::Transfer transfer;
  transfer.type = type;
  transfer.source.space = home;
  int64_t bytes = byteSizeOf(type);
  for (auto [axis, extent, stride] : llvm::zip(
           axes, blockShape, VmemLayout(target, blockShape, bytes).strides)) {
    if (axis.plain && extent == 1)
      continue;
    if (transfer.shape.size() == tpusim::maxRank)
      return std::nullopt;
    transfer.shape.append(std::min(extent, axis.size));
    transfer.source.strides.append(axis.stride * bytes);
    transfer.dest.strides.append(stride);
  }
  tpusim::TransferCost cost = costOf(target, transfer);
  return BlockTransfer{
      hbmBusyCycles(target, cost.hbm), real(cost.engine.issueCycles),
      real(target.dma.startupCycles) / real(target.dma.engines)};
}

} // namespace tpuc

/// What a custom kernel's body does with one of its blocks.

#include "compiler/import/mosaic/IndexMaps.h"

namespace tpuc::mosaic {

/// All ops that write a part have it as their second operand.
static bool writes(OpOperand &use) {
  return isa<kernel::WriteOp, kernel::CopyOp, memref::StoreOp>(
             use.getOwner()) &&
         use.getOperandNumber() == 1;
}

/// A loop whose trips are not known may run often enough to write everything.
static int64_t mostTripsOf(Operation *op, int64_t enough) {
  auto loop = dyn_cast<scf::ForOp>(op);
  std::optional<APInt> trips = loop ? loop.getStaticTripCount() : std::nullopt;
  return trips && !trips->isZero()
             ? static_cast<int64_t>(trips->getLimitedValue(enough))
             : enough;
}

bool keepsOldContents(Value block) {
  int64_t whole = byteSizeOf(block);
  // For the body and each of its branches, the most bytes that it writes
  // itself.
  llvm::MapVector<Region *, int64_t> written;
  for (Operation *part : block.getUsers()) {
    for (OpOperand &use : part->getUses()) {
      if (!writes(use))
        return true;
      int64_t bytes = std::max<int64_t>(byteSizeOf(use.get()), 1);
      Region *region = use.getOwner()->getParentRegion();
      for (; isa<scf::ForOp, scf::WhileOp>(region->getParentOp());
           region = region->getParentRegion())
        bytes *= mostTripsOf(region->getParentOp(), ceilDiv(whole, bytes));
      written[region] += bytes;
    }
  }
  return llvm::any_of(llvm::make_first_range(written), [&](Region *region) {
    int64_t bytes = 0;
    for (; region; region = region->getParentRegion())
      bytes += written.lookup(region);
    return bytes < whole;
  });
}

} // namespace tpuc::mosaic

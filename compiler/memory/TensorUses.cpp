#include "compiler/memory/TensorUses.h"

namespace tpuc {

using Way = tpusim::TensorUse::Way;

/// The bytes of the distinct elements that the blocks cover.
static int64_t bytesTouchedBy(const OpAccesses::Tensor &use) {
  auto whole = real(byteSizeOf(use.window));
  if (use.isWhole || whole == 0)
    return std::llround(whole);
  double elements = 0;
  for (const Footprint::Box &box : use.footprint->boxes)
    elements += std::accumulate(box.extents.begin(), box.extents.end(), 1.0,
                                std::multiplies());
  return std::llround(
      whole * std::min(elements / real(productOf(shapeOf(use.window))), 1.0));
}

void recordTensorUses(ArrayRef<OpAccesses> ops,
                      const DenseMap<Value, StringAttr> &buffers,
                      Placement &placement) {
  DenseMap<Value, int64_t> numbers;
  for (const OpAccesses &accesses : ops) {
    if (!isa<kernel::CallOp>(accesses.op))
      continue;
    Placement::AtOp &at = placement.atOps[accesses.op];
    // Several operands may be parts of one tensor, or the same part.
    llvm::MapVector<std::pair<Value, Way>, int64_t> touched;
    for (const OpAccesses::Tensor &use : accesses.tensors) {
      bool isCopied = at.copyOfOperand.contains(use.operand) ||
                      use.storage == placement.preloaded;
      int64_t &bytes = touched[{use.storage, use.writes ? Way::Writes
                                             : isCopied ? Way::Prefetched
                                                        : Way::Reads}];
      bytes = std::min(bytes + bytesTouchedBy(use), byteSizeOf(use.storage));
    }

    Builder builder(accesses.op);
    SmallVector<Attribute> uses;
    for (auto [key, bytes] : touched) {
      auto [storage, way] = key;
      StringAttr buffer = buffers.lookup(storage);
      Placement::Place place =
          buffer ? Placement::Place() : placement.temporaries.lookup(storage);
      uses.push_back(builder.getAttr<kernel::UseAttr>(
          StringRef(nameOf(way)), bytes, buffer,
          buffer ? -1
                 : numbers.try_emplace(storage, numbers.size()).first->second,
          buffer ? Type() : storage.getType(), place.space != Space::Hbm,
          place.bytesAtPeak));
    }
    at.uses = builder.getArrayAttr(uses);
  }
}

} // namespace tpuc

#include "compiler/memory/StoredLayouts.h"

#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Storage.h"
#include "compiler/analysis/TiledLayouts.h"

namespace tpuc {

static kernel::LayoutAttr rowMajorLayoutOf(Operation *op, Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  return tiledLayoutOf(op, type, allDims(type.getRank()));
}

void StoredLayouts::add(Value tensor, kernel::LayoutAttr layout, Type stored) {
  if (!layout)
    return;
  Asked its = {tpuc::tilesOf(
      cast<RankedTensorType>(stored ? stored : tensor.getType()), layout)};
  if (layout.getSpace() >= 0)
    its.space = static_cast<Space>(layout.getSpace());
  its.inBackground = layout.getInBackground();
  asked.try_emplace(storageOf(tensor), its);
}

void StoredLayouts::addSignature(func::FuncOp entry) {
  using kernel::LayoutAttr;
  for (auto [i, argument] : llvm::enumerate(entry.getArguments())) {
    // Bytes that are read as pairs of 4-bit integers keep the tiles of bytes.
    auto declared = entry.getArgAttrOfType<TypeAttr>(i, attr::declaredType);
    add(argument, entry.getArgAttrOfType<LayoutAttr>(i, attr::layout),
        declared ? declared.getValue() : Type());
  }
  for (auto [i, result] : llvm::enumerate(entry.front().back().getOperands()))
    add(result, entry.getResultAttrOfType<LayoutAttr>(i, attr::layout));
}

void StoredLayouts::addFence(kernel::FenceOp fence) {
  for (Value tensor : fence.getTensors())
    add(tensor, fence.getLayoutAttr());
}

void StoredLayouts::addCustomCall(kernel::CallOp call) {
  if (usesTiledLayouts(call))
    for (Value tensor : call->getOperands())
      add(tensor, rowMajorLayoutOf(call, tensor.getType()));
}

tpusim::Tiles StoredLayouts::tilesOf(Value storage) const {
  if (auto found = asked.find(storage); found != asked.end())
    return found->second.tiles;
  Operation *graph = storage.getParentBlock()->getParentOp();
  if (!usesTiledLayouts(graph))
    return {};
  RankedTensorType type =
      cast<RankedTensorType>(storage.getType())
          .clone(llvm::filter_to_vector(
              shapeOf(storage), [](int64_t extent) { return extent != 1; }));
  tpusim::Tiles tiles = tpuc::tilesOf(type, rowMajorLayoutOf(graph, type));
  return tiles.planeGrowth() <= 2 ? tiles : tpusim::Tiles();
}

int64_t StoredLayouts::bytesOf(Value storage) const {
  return std::llround(real(byteSizeOf(storage)) *
                      tilesOf(storage).planeGrowth());
}

std::optional<Space> StoredLayouts::spaceOf(Value storage) const {
  return asked.lookup(storage).space;
}

Shape numbersOf(const tpusim::Tiles &tiles) {
  if (tiles == tpusim::Tiles())
    return {};
  return {tiles.rows, tiles.rowBytes, tiles.tileRows, tiles.tileBytes};
}

} // namespace tpuc

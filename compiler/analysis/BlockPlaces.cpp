#include "compiler/analysis/BlockPlaces.h"

namespace tpuc {

bool mayShareMemory(kernel::FuncOp function, size_t a, size_t b) {
  ArrayRef<int64_t> ends = function.getLifetimes();
  auto later = static_cast<int64_t>(std::max(a, b));
  return later < std::ssize(ends) && ends[std::min(a, b)] <= later;
}

SmallVector<BlockPlace> placeBlocks(const Target &target,
                                    kernel::FuncOp function) {
  SmallVector<BlockPlace> places;
  for (size_t i = 0; i < function.getBlocks().size(); ++i) {
    auto type = cast<MemRefType>(function.getBlockArgument(i).getType());
    int64_t start = 0, buffers = function.getBlock(i).getBuffers();
    for (auto [earlier, place] : llvm::enumerate(places))
      if (place.space == spaceOf(type) && !mayShareMemory(function, earlier, i))
        start = std::max(start, place.end);
    int64_t bytes = buffers == 0 ? 0 : buffers * bufferBytesOf(target, type);
    places.push_back({spaceOf(type), start, start + bytes});
  }
  return places;
}

int64_t bytesIn(Space space, const Target &target, kernel::FuncOp function) {
  int64_t bytes = 0;
  for (const BlockPlace &place : placeBlocks(target, function))
    if (place.space == space)
      bytes = std::max(bytes, place.end);
  return bytes;
}

} // namespace tpuc

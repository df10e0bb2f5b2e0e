#include "compiler/import/mosaic/Budget.h"

#include "tpusim/TensorType.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace tpuc::mosaic {

static MemRefType typeOf(kernel::FuncOp function, size_t block) {
  return cast<MemRefType>(function.getBlockArgument(block).getType());
}

/// Lists the buffers that are there when the memory is fullest.
static std::string listBuffers(Space space, const Target &target,
                               kernel::FuncOp function,
                               ArrayRef<std::string> names) {
  SmallVector<BlockPlace> places = placeBlocks(target, function);
  size_t highest =
      llvm::max_element(places,
                        [&](const auto &a, const auto &b) {
                          return std::pair(a.space == space, a.end) <
                                 std::pair(b.space == space, b.end);
                        }) -
      places.begin();
  std::string text;
  for (auto [i, name] : llvm::enumerate(names)) {
    MemRefType type = typeOf(function, i);
    if (spaceOf(type) != space || mayShareMemory(function, i, highest))
      continue;
    int64_t buffers = function.getBlock(i).getBuffers();
    text += fmt::format(
        "\n  {}: {} = {}", name,
        spellBytes(buffers * bufferBytesOf(target, type)),
        tpusim::TensorType{elementTypeOf(type), type.getShape().vec()}.str());
    if (Shape padded = paddedShapeOf(target, type);
        ArrayRef(padded) != type.getShape())
      text += fmt::format(", padded to [{}]", fmt::join(padded, ","));
    if (buffers > 1)
      text += ", x 2 for double buffering";
  }
  return text;
}

LogicalResult checkBudget(const Target &target, kernel::FuncOp function,
                          StringRef kernel, ArrayRef<std::string> names) {
  int64_t limit = function.getVmemLimit();
  for (Space space : {Space::Vmem, Space::Smem}) {
    bool isVmem = space == Space::Vmem;
    int64_t bytes = bytesIn(space, target, function);
    int64_t room = isVmem ? limit : target.smemBytes();
    if (bytes <= room)
      continue;
    std::string advice = "use smaller blocks";
    if (isVmem && bytes <= target.vmemBytes())
      advice += ", or raise vmem_limit_bytes up to the chip's " +
                spellBytes(target.vmemBytes());
    return emitError(function.getLoc(), "the blocks of kernel '")
           << kernel << "' overflow " << (isVmem ? "VMEM" : "SMEM")
           << ": they need " << spellBytes(bytes) << ", but may use "
           << spellBytes(room) << "; " << advice
           << listBuffers(space, target, function, names);
  }
  return success();
}

} // namespace tpuc::mosaic

#include "runtime/device/Shards.h"

#include "sim/model/core/CoreResources.h"

#include <cstring>
#include <set>

namespace tpusim {

Tensor allocateTensor(const TensorType &type,
                      std::span<const std::byte> initial) {
  size_t bytes = type.byteSize();
  auto storage = std::make_shared<ZeroedArray<std::byte>>(bytes);
  std::ranges::copy(initial, storage->data());
  return {type, {storage->data(), bytes}, storage};
}

/// Calls `visit(in the part, in the whole, bytes)` for each row that both have.
template <typename Visit>
static void forEachRow(const Buffer &buffer, std::span<const int64_t> start,
                       Visit visit, size_t dim = 0, int64_t inPart = 0,
                       int64_t inWhole = 0) {
  int64_t part = buffer.type.shape[dim],
          whole = buffer.sharding.wholeShape[dim];
  int64_t count = std::min(part, whole - start[dim]);
  int64_t bytes = byteSizeOf(buffer.type.element);
  inPart *= part;
  inWhole = inWhole * whole + start[dim];
  if (dim + 1 == start.size() && count > 0)
    return visit(inPart * bytes, inWhole * bytes, count * bytes);
  for (int64_t i = 0; i < count; ++i)
    forEachRow(buffer, start, visit, dim + 1, inPart + i, inWhole + i);
}

std::span<std::byte> bytesOfOurs(const Tensor &tensor) {
  return {const_cast<std::byte *>(tensor.bytes().data()),
          tensor.bytes().size()};
}

Tensor viewOf(const Tensor &tensor, int64_t offsetBytes,
              const TensorType &type) {
  return {type, tensor.bytes().subspan(offsetBytes, type.byteSize()),
          tensor.owner()};
}

Tensor partOf(const Buffer &buffer, const Tensor &whole, int64_t chip) {
  Tensor part = allocateTensor(buffer.type);
  forEachRow(buffer, buffer.sharding.startOf(chip, buffer.type.shape),
             [&](int64_t inPart, int64_t inWhole, int64_t bytes) {
               std::memcpy(&bytesOfOurs(part)[inPart], &whole.bytes()[inWhole],
                           bytes);
             });
  return part;
}

Tensor joinParts(const Buffer &buffer, std::span<const Tensor> parts) {
  if (!buffer.isSplit())
    return parts.front();
  Tensor whole = allocateTensor(buffer.wholeType());
  std::set<std::vector<int64_t>> joined;
  for (int64_t chip = 0; chip < std::ssize(parts); ++chip)
    if (auto [start, isNew] =
            joined.insert(buffer.sharding.startOf(chip, buffer.type.shape));
        isNew)
      forEachRow(buffer, *start,
                 [&](int64_t inPart, int64_t inWhole, int64_t bytes) {
                   std::memcpy(&bytesOfOurs(whole)[inWhole],
                               &parts[chip].bytes()[inPart], bytes);
                 });
  return whole;
}

} // namespace tpusim

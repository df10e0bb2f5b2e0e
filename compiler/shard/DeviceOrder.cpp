#include "compiler/shard/DeviceOrder.h"

namespace tpuc::shard {

std::optional<SmallVector<Mesh::Axis>>
DeviceOrder::digitsOf(Mesh::Axis places) const {
  if (ids.empty())
    return SmallVector<Mesh::Axis>{places};
  // Find the digits from the minor end. A digit extends for as long as the chip
  // numbers keep rising by the same amount.
  SmallVector<Mesh::Axis> digits;
  for (auto [stride, left] = places; left > 1;) {
    Mesh::Axis digit = {ids[stride], 2};
    while (digit.size < left &&
           ids[digit.size * stride] == digit.size * digit.stride)
      ++digit.size;
    if (digit.stride == 0 || left % digit.size != 0)
      return std::nullopt;
    digits.insert(digits.begin(), digit);
    stride *= digit.size;
    left /= digit.size;
  }
  return digits;
}

bool DeviceOrder::isSumOf(ArrayRef<Mesh::Axis> axes) const {
  Shape sums(ids.size());
  for (Mesh::Axis axis : axes) {
    std::optional<SmallVector<Mesh::Axis>> digits = digitsOf(axis);
    if (!digits)
      return false;
    for (Mesh::Axis digit : llvm::reverse(*digits)) {
      for (int64_t place = 0; place < std::ssize(sums); ++place)
        sums[place] += place / axis.stride % digit.size * digit.stride;
      axis.stride *= digit.size;
    }
  }
  return sums == ids;
}

} // namespace tpuc::shard

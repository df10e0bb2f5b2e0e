#include "compiler/shard/DeviceOrder.h"

namespace tpuc::shard {

std::optional<SmallVector<Mesh::Axis>>
DeviceOrder::digitsOf(Mesh::Axis places) const {
  if (ids.empty())
    return SmallVector<Mesh::Axis>{places};
  // From the minor end, each digit lasts as long as the ids rise evenly.
  SmallVector<Mesh::Axis> digits;
  for (auto [step, left] = places; left > 1;) {
    Mesh::Axis digit = {ids[step], 2};
    while (digit.size < left &&
           ids[digit.size * step] == digit.size * digit.stride)
      ++digit.size;
    if (digit.stride == 0 || left % digit.size != 0)
      return std::nullopt;
    digits.insert(digits.begin(), digit);
    step *= digit.size;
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

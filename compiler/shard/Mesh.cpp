#include "compiler/shard/Mesh.h"

#include <set>

namespace tpuc::shard {

AxisSet setOf(const Axes &axes) {
  AxisSet set = 0;
  for (uint8_t axis : axes)
    set |= 1U << axis;
  return set;
}

AxisSet setOf(const Sharding &sharding) {
  AxisSet set = 0;
  for (const Axes &axes : sharding)
    set |= setOf(axes);
  return set;
}

bool startsWith(const Axes &axes, const Axes &prefix) {
  return ArrayRef(axes).take_front(prefix.size()) == ArrayRef(prefix);
}

Mesh::Mesh(const Topology &topology, ArrayRef<int64_t> strides)
    : topology(topology) {
  std::set<int64_t> bounds = {1, topology.chips()};
  auto add = [&](int64_t stride) {
    if (stride <= topology.chips() && llvm::all_of(bounds, [&](int64_t bound) {
          return std::max(bound, stride) % std::min(bound, stride) == 0;
        }))
      bounds.insert(stride);
  };
  llvm::for_each(strides, add);
  for (int axis = 0; axis < tpusim::maxAxes; ++axis)
    add(topology.strideOf(axis));
  int64_t stride = 1;
  for (int64_t bound : bounds)
    for (int64_t prime = 2; stride < bound; ++prime)
      for (; bound / stride % prime == 0; stride *= prime)
        digits.insert(digits.begin(), {stride, prime});
}

std::optional<Axes> Mesh::find(Axis axis) const {
  Axes axes;
  for (auto [number, digit] : llvm::enumerate(digits))
    if (digit.stride >= axis.stride &&
        digit.stride * digit.size <= axis.stride * axis.size)
      axes.push_back(static_cast<uint8_t>(number));
  if (countOf(axes) != axis.size)
    return std::nullopt;
  return axes;
}

SmallVector<Mesh::Axis> Mesh::merged(const Axes &axes) const {
  SmallVector<Axis> runs;
  for (uint8_t axis : axes) {
    auto [stride, size] = digits[axis];
    if (!runs.empty() && runs.back().stride == stride * size)
      size *= runs.pop_back_val().size;
    runs.push_back({stride, size});
  }
  return runs;
}

int64_t Mesh::countOf(const Axes &axes) const {
  int64_t count = 1;
  for (uint8_t axis : axes)
    count *= digits[axis].size;
  return count;
}

Shape Mesh::partOf(ArrayRef<int64_t> shape, const Sharding &sharding) const {
  Shape part(shape);
  for (auto [extent, axes] : llvm::zip(part, sharding))
    extent = ceilDiv(extent, countOf(axes));
  return part;
}

const ChipGroups &Mesh::groupsOf(const Axes &axes) const {
  if (auto known = groups.find(axes); known != groups.end())
    return known->second;
  Axes order = all();
  llvm::erase_if(order, [&](uint8_t axis) { return has(setOf(axes), axis); });
  order.append(axes);
  SmallVector<int64_t> members = {0};
  for (uint8_t axis : order)
    for (int64_t first : std::exchange(members, {}))
      for (int64_t place = 0; place < digits[axis].size; ++place)
        members.push_back(first + place * digits[axis].stride);
  return groups.try_emplace(axes, topology, members, countOf(axes))
      .first->second;
}

} // namespace tpuc::shard

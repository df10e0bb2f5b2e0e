#pragma once

#include "compiler/collectives/ChipGroups.h"

namespace tpuc::shard {

/// Axes of the mesh, by number, the major one first.
using Axes = SmallVector<uint8_t, 8>;
using AxisSet = uint32_t;
/// The axes that split each dimension of a tensor. With a count that does not
/// divide it, parts are rounded up, and the last end in elements of no meaning.
using Sharding = SmallVector<Axes, 4>;

AxisSet setOf(const Axes &axes);
AxisSet setOf(const Sharding &sharding);
inline bool has(AxisSet set, uint8_t axis) { return (set >> axis & 1) != 0; }
bool startsWith(const Axes &axes, const Axes &prefix);

/// The digits of a chip's number. Each has a prime size, so the axes of the
/// user's meshes and of the topology are all runs of them.
class Mesh {
public:
  struct Axis {
    int64_t stride, size;
  };

  /// Each of `strides` starts a digit, unless it clashes with an earlier one.
  Mesh(const Topology &topology, ArrayRef<int64_t> strides);

  /// The digits that make up `number / stride % size`, if some do.
  std::optional<Axes> find(Axis axis) const;
  Axes all() const { return *find({1, topology.chips()}); }
  /// With neighbouring digits joined.
  SmallVector<Axis> merged(const Axes &axes) const;

  int64_t countOf(const Axes &axes) const;
  Shape partOf(ArrayRef<int64_t> shape, const Sharding &sharding) const;
  /// The chips that differ only along `axes`.
  const ChipGroups &groupsOf(const Axes &axes) const;

  Topology topology;

private:
  SmallVector<Axis> digits;
  mutable std::map<Axes, ChipGroups> groups;
};

} // namespace tpuc::shard

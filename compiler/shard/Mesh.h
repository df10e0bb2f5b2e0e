#pragma once

#include "compiler/collectives/ChipGroups.h"

namespace tpuc::shard {

/// A list of axes of the Mesh, by their numbers, the major axis first.
using Axes = SmallVector<uint8_t, 8>;
using AxisSet = uint32_t;
/// For each dimension of a tensor, the axes that shard it. If the number of
/// shards does not divide the dimension, their size is rounded up, and the last
/// shards end in padding with arbitrary values.
using Sharding = SmallVector<Axes, 4>;

AxisSet setOf(const Axes &axes);
AxisSet setOf(const Sharding &sharding);
inline bool has(AxisSet set, uint8_t axis) { return (set >> axis & 1) != 0; }
bool startsWith(const Axes &axes, const Axes &prefix);

/// The finest mesh of a pod, in which all shardings are expressed.
///
/// A chip's number is written in a mixed radix whose digits have prime sizes,
/// and each digit is one axis. Eight chips have three digits of size 2, with
/// the strides 4, 2 and 1. A user's mesh ("data" = 2, "model" = 4) is then data
/// = {0} and model = {1, 2}. Every axis of the user's meshes and of the
/// topology is such a run of digits, so different meshes can be compared.
class Mesh {
public:
  struct Axis {
    int64_t stride, size;
  };

  /// Each of `strides` becomes the stride of a digit, unless an earlier one
  /// neither divides it nor is a multiple of it.
  Mesh(const Topology &topology, ArrayRef<int64_t> strides);

  /// The digits that make up `chip / axis.stride % axis.size`, if there are
  /// such.
  std::optional<Axes> find(Axis axis) const;
  Axes all() const { return *find({1, topology.chips()}); }
  /// Returns `axes` as strides and sizes, with adjacent digits merged.
  SmallVector<Axis> merged(const Axes &axes) const;

  int64_t countOf(const Axes &axes) const;
  Shape partOf(ArrayRef<int64_t> shape, const Sharding &sharding) const;
  /// Groups the chips so that those in a group differ only along `axes`.
  const ChipGroups &groupsOf(const Axes &axes) const;

  Topology topology;

private:
  SmallVector<Axis> digits;
  mutable std::map<Axes, ChipGroups> groups;
};

} // namespace tpuc::shard

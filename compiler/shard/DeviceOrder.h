#pragma once

#include "compiler/shard/Mesh.h"

namespace tpuc::shard {

/// Maps the positions of a user's mesh, counted in row-major order, to chips.
///
/// A chip finds its part of a tensor from the digits of its own number (see
/// Mesh). So the only supported orders are those that permute the digits, as a
/// reshape and a transpose of `0, 1, 2, ...` do. `[0, 2, 1, 3]` swaps two
/// digits and is supported, while `[3, 2, 1, 0]` is not.
class DeviceOrder {
public:
  /// The row-major order.
  DeviceOrder() = default;
  explicit DeviceOrder(Shape ids) : ids(std::move(ids)) {}

  /// Returns the digits of the chip's number that make up one axis of the
  /// user's mesh, the major digit first, or nothing if no digits do.
  std::optional<SmallVector<Mesh::Axis>> digitsOf(Mesh::Axis places) const;

  /// Checks that the digits of `axes`, which are all the axes of the mesh, add
  /// up to the right chip number at every position.
  bool isSumOf(ArrayRef<Mesh::Axis> axes) const;

private:
  Shape ids;
};

} // namespace tpuc::shard

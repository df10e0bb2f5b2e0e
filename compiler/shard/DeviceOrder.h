#pragma once

#include "compiler/shard/Mesh.h"

namespace tpuc::shard {

/// Which chip stands at each place of a user's mesh, whose places count in
/// row-major order.
///
/// A chip finds its part of a tensor from the digits of its number. So the
/// orders that can be obeyed are those that rearrange digits, as a reshape and
/// a transpose of `0, 1, 2, ...` do.
class DeviceOrder {
public:
  /// The row-major order.
  DeviceOrder() = default;
  explicit DeviceOrder(Shape ids) : ids(std::move(ids)) {}

  /// The digits of the chip's number that make up an axis of the places, the
  /// major one first. There are none if the axis is no run of digits.
  std::optional<SmallVector<Mesh::Axis>> digitsOf(Mesh::Axis places) const;

  /// Whether these axes, which make up all places, are runs of digits whose sum
  /// gives every chip's number.
  bool isSumOf(ArrayRef<Mesh::Axis> axes) const;

private:
  Shape ids;
};

} // namespace tpuc::shard

#pragma once

#include "sim/target/Target.h"

#include <string_view>

namespace tpusim {

constexpr int maxAxes = 3;
constexpr std::string_view axisNames = "xyz";
/// One number for each axis of a pod.
using Coordinates = std::array<int64_t, maxAxes>;

/// How the chips that run a program are joined. They are numbered in row-major
/// order.
struct Topology {
  Coordinates extents = {1, 1, 1};
  /// Whether an axis is a ring, rather than a line.
  std::array<bool, maxAxes> wraps{};

  /// Takes "2x4", or a count of chips for the most compact slice. The target
  /// decides which axes are rings, unless a suffix does: ":mesh" for none,
  /// ":torus" for all, or their names, as in ":xz".
  static Topology parse(std::string_view text, const Target &target);
  /// A form that does not depend on the target, such as "2x4:mesh".
  std::string str() const;

  int64_t chips() const { return extents[0] * extents[1] * extents[2]; }
  int64_t strideOf(int axis) const;
  Coordinates coordinatesOf(int64_t chip) const;
  /// A coordinate beyond the end of its axis wraps around.
  int64_t chipAt(const Coordinates &coordinates) const;

  bool operator==(const Topology &) const = default;
};

} // namespace tpusim

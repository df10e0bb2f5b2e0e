#include "sim/target/Topology.h"

#include "sim/support/Errors.h"

#include <charconv>
#include <span>
#include <vector>

namespace tpusim {

static constexpr int64_t maxChips = 16384;

static std::vector<int64_t> parseExtents(std::string_view text) {
  std::vector<int64_t> extents;
  int64_t chips = 1;
  for (const char *next = text.begin();; ++next) {
    auto [end, error] =
        std::from_chars(next, text.end(), extents.emplace_back());
    if (error != std::errc() || (end != text.end() && *end != 'x') ||
        extents.back() < 1 || extents.back() > maxChips / chips)
      throw badInput("the topology '{}' is not of the form 2x4, with at most "
                     "{} chips",
                     text, maxChips);
    chips *= extents.back();
    if ((next = end) == text.end())
      return extents;
  }
}

/// Gives each prime factor, the largest first, to the shortest axis.
static std::vector<int64_t> mostCompact(int64_t chips, int64_t axes) {
  std::vector<int64_t> primes, extents(axes, 1);
  for (int64_t prime = 2; chips > 1; ++prime)
    for (; chips % prime == 0; chips /= prime)
      primes.insert(primes.begin(), prime);
  for (int64_t prime : primes)
    *std::ranges::min_element(extents) *= prime;
  std::ranges::sort(extents);
  std::erase(extents, 1);
  return extents;
}

Topology Topology::parse(std::string_view text, const Target &target) {
  size_t colon = std::min(text.find(':'), text.size());
  std::vector<int64_t> extents = parseExtents(text.substr(0, colon));
  if (extents.size() == 1)
    extents = mostCompact(extents[0], target.ici.axes);
  while (std::ssize(extents) > target.ici.axes && extents.back() == 1)
    extents.pop_back();
  if (std::ssize(extents) > target.ici.axes)
    throw badInput("the topology '{}' has {} axes, but {} has {} (ici.axes)",
                   text, extents.size(), target.name, target.ici.axes);

  Topology topology;
  std::ranges::copy(extents, topology.extents.begin());
  auto isWhole = [&](int64_t extent) {
    return target.ici.wrapChips > 0 && extent % target.ici.wrapChips == 0;
  };
  std::string_view rings = text.substr(std::min(colon + 1, text.size()));
  if (rings != "mesh" && rings != "torus" &&
      rings.find_first_not_of(axisNames) != std::string_view::npos)
    throw badInput("the topology '{}' may end in :mesh, :torus, or the axes "
                   "that are rings, as in :xz",
                   text);
  for (int axis = 0; axis < maxAxes; ++axis) {
    bool byDefault = target.ici.axes == maxAxes
                         ? std::ranges::all_of(topology.extents, isWhole)
                         : isWhole(topology.extents[axis]);
    topology.wraps[axis] =
        topology.extents[axis] > 1 &&
        (rings.empty() ? byDefault
                       : rings == "torus" || rings.find(axisNames[axis]) !=
                                                 std::string_view::npos);
  }
  return topology;
}

std::string Topology::str() const {
  std::string rings;
  bool hasLine = false;
  for (int axis = 0; axis < maxAxes; ++axis) {
    rings += wraps[axis] ? axisNames.substr(axis, 1) : "";
    hasLine |= !wraps[axis] && extents[axis] > 1;
  }
  return fmt::format(
      "{}:{}", fmt::join(std::span(extents).first(extents[2] > 1 ? 3 : 2), "x"),
      rings.empty() ? "mesh"
      : hasLine     ? rings
                    : "torus");
}

int64_t Topology::strideOf(int axis) const {
  int64_t stride = 1;
  while (++axis < maxAxes)
    stride *= extents[axis];
  return stride;
}

Coordinates Topology::coordinatesOf(int64_t chip) const {
  Coordinates coordinates;
  for (int axis = 0; axis < maxAxes; ++axis)
    coordinates[axis] = chip / strideOf(axis) % extents[axis];
  return coordinates;
}

int64_t Topology::chipAt(const Coordinates &coordinates) const {
  int64_t chip = 0;
  for (int axis = 0; axis < maxAxes; ++axis) {
    int64_t extent = extents[axis];
    chip = chip * extent + (coordinates[axis] % extent + extent) % extent;
  }
  return chip;
}

} // namespace tpusim

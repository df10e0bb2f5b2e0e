#include "runtime/device/Resharding.h"

#include "runtime/device/Shards.h"
#include "sim/support/Errors.h"

#include <map>

namespace tpusim {

using Indices = std::vector<int64_t>;

/// An all-gather over 1,024 chips has this many, and takes minutes to simulate.
static constexpr int64_t maxCopies = 1 << 20;

bool areShardedAlike(const Buffer &a, const Buffer &b, int64_t chips) {
  if (a.type != b.type)
    return false;
  if (a.sharding.splits != b.sharding.splits)
    for (int64_t chip = 0; chip < chips; ++chip)
      if (boxesOn(a, chip) != boxesOn(b, chip))
        return false;
  return true;
}

static int64_t hopsBetween(const Topology &topology, int64_t a, int64_t b) {
  Coordinates here = topology.coordinatesOf(a);
  Coordinates there = topology.coordinatesOf(b);
  int64_t hops = 0;
  for (int axis = 0; axis < maxAxes; ++axis) {
    int64_t apart = std::abs(here[axis] - there[axis]);
    hops += topology.wraps[axis]
                ? std::min(apart, topology.extents[axis] - apart)
                : apart;
  }
  return hops;
}

static std::string declarationOf(const Buffer &layout) {
  if (!layout.isSplit())
    return layout.type.str();
  return fmt::format("{} of [{}] split [{}]", layout.type.str(),
                     fmt::join(layout.sharding.wholeShape, ","),
                     fmt::join(layout.sharding.flatSplits(), ", "));
}

/// The start of an `ici.copy` of the elements that two boxes share, if any.
/// Registers r0 and r1 point at the parts.
static std::optional<std::string> copyBetween(const Buffer &from,
                                              const Box &held, const Buffer &to,
                                              const Box &wanted) {
  Indices shape = {1}, sourceStrides, destStrides;
  int64_t source = 0, dest = 0;
  int64_t sourceStride = TensorType{from.type.element}.byteSize();
  int64_t destStride = sourceStride;
  sourceStrides = destStrides = {sourceStride};
  for (size_t dim = held.shape.size(); dim-- > 0;) {
    int64_t first = std::max(held.inWhole[dim], wanted.inWhole[dim]);
    int64_t count = std::min(held.inWhole[dim] + held.shape[dim],
                             wanted.inWhole[dim] + wanted.shape[dim]) -
                    first;
    if (count <= 0)
      return std::nullopt;
    source += (first - held.inWhole[dim] + held.inPart[dim]) * sourceStride;
    dest += (first - wanted.inWhole[dim] + wanted.inPart[dim]) * destStride;
    // Dimensions that are contiguous at both ends become one.
    if (shape.front() * sourceStrides.front() == sourceStride &&
        shape.front() * destStrides.front() == destStride) {
      shape.front() *= count;
    } else if (count > 1) {
      shape.insert(shape.begin(), count);
      sourceStrides.insert(sourceStrides.begin(), sourceStride);
      destStrides.insert(destStrides.begin(), destStride);
    }
    sourceStride *= from.type.shape[dim];
    destStride *= to.type.shape[dim];
  }
  return fmt::format("ici.copy.{} hbm[r1+{}], hbm[r0+{}], shape=[{}], "
                     "dest_strides=[{}], source_strides=[{}]",
                     nameOf(from.type.element), dest, source,
                     fmt::join(shape, ","), fmt::join(destStrides, ","),
                     fmt::join(sourceStrides, ","));
}

std::string writeResharding(const Buffer &from, const Buffer &to,
                            const Topology &topology) {
  int64_t chips = topology.chips();
  std::map<Box, std::vector<int64_t>> holders;
  std::vector<std::pair<int64_t, Box>> needs;
  for (int64_t chip = 0; chip < chips; ++chip) {
    for (const Box &box : boxesOn(from, chip))
      holders[box].push_back(chip);
    for (const Box &box : boxesOn(to, chip))
      needs.emplace_back(chip, box);
  }

  // Each copy has its own queue, so that all links work at once. It signals its
  // receiver when it has landed, and its sender when it has left.
  std::vector<std::string> sends(chips);
  std::vector<int64_t> signals(chips);
  int64_t copies = 0;
  for (const auto &[receiver, wanted] : needs) {
    for (const auto &[held, candidates] : holders) {
      auto copy = copyBetween(from, held, to, wanted);
      if (!copy)
        continue;
      if (++copies > maxCopies)
        throw badInput("resharding it takes more than {} copies between chips; "
                       "compile the programs with the same sharding for it",
                       maxCopies);
      int64_t sender = std::ranges::min(candidates, {}, [&](int64_t chip) {
        return hopsBetween(topology, chip, receiver);
      });
      Coordinates here = topology.coordinatesOf(sender);
      Coordinates there = topology.coordinatesOf(receiver);
      sends[sender] += fmt::format("{0}, sem=0, queue={1}, x={2}, y={3}, "
                                   "z={4}\nici.signal 0, queue={1}\n",
                                   *copy, copies, there[0] - here[0],
                                   there[1] - here[1], there[2] - here[2]);
      ++signals[sender];
      ++signals[receiver];
    }
  }

  std::string text = fmt::format(
      ".topology \"{}\"\n.input from {}\n.output to {}\n"
      ".kernel reshard, tier=collective, blocks=\"{} to {}\"\n"
      "kernel reshard\ns.buffer r0, from\ns.buffer r1, to\ns.id r2, chip\n",
      topology.str(), declarationOf(from), declarationOf(to), from.type.str(),
      to.type.str());
  if (isPacked(from.type.element))
    text += "s.add r0, r0, r0\ns.add r1, r1, r1\n";
  for (int64_t chip = 1; chip < chips; ++chip)
    text += fmt::format("beq r2, {0}, chip{0}\n", chip);
  for (int64_t chip = 0; chip < chips; ++chip)
    text += fmt::format("chip{}:\n{}ici.wait 0, {}\nhalt\n", chip, sends[chip],
                        signals[chip]);
  return text;
}

} // namespace tpusim

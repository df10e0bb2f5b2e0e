#include "compiler/collectives/ChipGroups.h"

namespace tpuc {

/// A remote copy has a limited rank, and needs one dimension for each leg
/// besides those of its chunk.
static constexpr size_t maxLegs = 4;

static std::optional<Leg> findLeg(const ChipGroups &groups,
                                  int64_t rankStride) {
  ArrayRef<int64_t> members = groups.members;
  const Topology &topology = groups.topology;
  int64_t distance = members[rankStride] - members[0];
  for (int axis = 0; axis < tpusim::maxAxes; ++axis) {
    int64_t extent = topology.extents[axis], stride = topology.strideOf(axis);
    if (distance <= 0 || distance % stride != 0 || distance / stride >= extent)
      continue;
    Leg leg = {axis, distance / stride, 2, rankStride};
    while ((leg.size + 1) * leg.spacing <= extent &&
           (leg.size + 1) * rankStride <= groups.size &&
           members[leg.size * rankStride] == members[0] + leg.size * distance)
      ++leg.size;
    leg.isClosed = leg.spacing * leg.size == extent;
    leg.isRing = leg.isClosed && topology.wraps[axis];
    if (extent % (leg.spacing * leg.size) == 0 &&
        groups.size % (rankStride * leg.size) == 0)
      return leg;
  }
  return std::nullopt;
}

static bool holdsForAll(const ChipGroups &groups, const Leg &leg) {
  int64_t distance = groups.topology.strideOf(leg.axis) * leg.spacing;
  for (int64_t i = 0; i < std::ssize(groups.members); ++i) {
    int64_t chip = groups.members[i], place = i / leg.rankStride % leg.size;
    if (chip / distance % leg.size != place ||
        (place > 0 && chip != groups.members[i - leg.rankStride] + distance))
      return false;
  }
  return true;
}

ChipGroups::ChipGroups(const Topology &topology, ArrayRef<int64_t> members,
                       int64_t size)
    : topology(topology), members(members), size(size) {
  for (int64_t rankStride = 1; rankStride < size;) {
    std::optional<Leg> leg = findLeg(*this, rankStride);
    if (!leg || !holdsForAll(*this, *leg) || legs.size() == maxLegs) {
      legs.clear();
      return;
    }
    legs.push_back(*leg);
    rankStride *= leg->size;
  }
}

ChipGroups ChipGroups::along(const Leg &leg) const {
  SmallVector<int64_t> regrouped;
  for (int64_t i = 0; i < std::ssize(members); ++i)
    if (i / leg.rankStride % leg.size == 0)
      for (int64_t place = 0; place < leg.size; ++place)
        regrouped.push_back(members[i + place * leg.rankStride]);
  return {topology, regrouped, leg.size};
}

} // namespace tpuc

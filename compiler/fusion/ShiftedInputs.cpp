#include "compiler/fusion/ShiftedInputs.h"

namespace tpuc {
namespace {

/// A halo is at most this part of its axis, so that it costs far less than a
/// second load.
constexpr int64_t leastAxisPerHalo = 4;

bool walkAlike(const Access &a, const Access &b) {
  return a.base == b.base &&
         llvm::equal(a.axes, b.axes, [](const Axis &x, const Axis &y) {
           return x.stride == y.stride && x.stride > 0 && x.terms == y.terms &&
                  llvm::all_of(x.terms, [](Axis::Term term) {
                    return term.coefficient > 0;
                  });
         });
}

/// For each axis, how much later `other` starts than `first`. Where there is
/// padding, the two must agree on which indices are elements.
std::optional<Shape> distanceOf(const Access &first, const Access &other) {
  bool isPadded = first.padding || other.padding;
  if (first.padding && other.padding && first.padding != other.padding)
    return std::nullopt;
  Shape distance;
  int64_t rest = other.offset - first.offset;
  for (auto [a, b] : llvm::zip(first.axes, other.axes)) {
    if (isPadded && (rest != 0 || a.size != b.size))
      return std::nullopt;
    int64_t steps = llvm::divideFloorSigned(rest + a.stride / 2, a.stride);
    rest -= steps * a.stride;
    distance.push_back(steps + b.start - a.start);
  }
  return rest == 0 ? std::optional(distance) : std::nullopt;
}

/// Whether the axes reach only elements of the tensor.
bool liesInside(const Access &access) {
  int64_t last = access.offset;
  for (const Axis &axis : access.axes)
    last += (axis.size - 1) * axis.stride;
  return access.offset >= 0 && last < productOf(shapeOf(access.base));
}

/// Widens `shared` to cover `other`, and returns where that starts, counted
/// from where `shared` started. It changes nothing if it fails.
std::optional<Shape> cover(Access &shared, const Access &other,
                           ArrayRef<int64_t> extents) {
  std::optional<Shape> distance =
      walkAlike(shared, other) ? distanceOf(shared, other) : std::nullopt;
  if (!distance)
    return std::nullopt;
  Access wider = shared;
  wider.padding = shared.padding ? shared.padding : other.padding;
  for (auto [axis, theirs, steps] :
       llvm::zip(wider.axes, other.axes, *distance)) {
    int64_t before = std::max<int64_t>(-steps, 0);
    axis.halo = before + std::max(axis.halo, steps);
    axis.plain &= theirs.plain && axis.halo == 0;
    if (leastAxisPerHalo * axis.halo > axis.span(extents))
      return std::nullopt;
    if (wider.padding) {
      axis.start -= before;
    } else {
      wider.offset += (axis.start - before) * axis.stride;
      axis.start = 0;
      axis.size = axis.span(extents);
    }
  }
  if (!liesInside(wider))
    return std::nullopt;
  shared = wider;
  return distance;
}

} // namespace

void shareShiftedInputs(Group &group) {
  // Slices of a grid step and live spans need blocks without halos.
  if (group.live ||
      llvm::any_of(group.members, std::mem_fn(&Group::Member::usesMxu)))
    return;
  for (auto [number, owner] : llvm::enumerate(group.buffers)) {
    if (owner.result || owner.owner >= 0)
      continue;
    SmallVector<Group::Buffer *> parts = {&owner};
    for (Group::Buffer &other : llvm::drop_begin(group.buffers, number + 1)) {
      std::optional<Shape> distance =
          other.result || other.owner >= 0
              ? std::nullopt
              : cover(owner.access, other.access, group.extents);
      if (!distance)
        continue;
      other.owner = static_cast<int64_t>(number);
      other.shifts = *distance;
      owner.shifts.resize(distance->size());
      parts.push_back(&other);
      for (Group::Buffer *part : parts) {
        part->access = owner.access;
        for (auto [shift, steps] : llvm::zip(part->shifts, *distance))
          shift += std::max<int64_t>(-steps, 0);
      }
    }
  }
}

} // namespace tpuc

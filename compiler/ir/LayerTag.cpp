#include "compiler/ir/LayerTag.h"

namespace tpuc {

static constexpr StringLiteral tagName = "tpuc.layer";
/// Passes wrap a location only a few times. Whatever lies deeper is the
/// input's, which may be of any depth.
static constexpr int mostWrappers = 4;

static std::optional<LayerTag> tagOf(FusedLoc fused) {
  auto metadata = dyn_cast_or_null<DictionaryAttr>(fused.getMetadata());
  auto numbers =
      metadata ? metadata.getAs<DenseI64ArrayAttr>(tagName) : nullptr;
  if (!numbers || numbers.size() != 4)
    return std::nullopt;
  return LayerTag{numbers[0], numbers[1], numbers[2], numbers[3]};
}

std::optional<LayerTag> LayerTag::of(Location location) {
  std::optional<LayerTag> first;
  replaceIn(location, [&](LayerTag tag, FusedLoc tagged) {
    first = first.value_or(tag);
    return tagged;
  });
  return first;
}

Location LayerTag::attachTo(Location location) const {
  Builder builder(location.getContext());
  return FusedLoc::get(location.getContext(), location,
                       builder.getDictionaryAttr(builder.getNamedAttr(
                           tagName, builder.getDenseI64ArrayAttr(
                                        {stack, layer, position, copies}))));
}

static Location
replaceWithin(Location location, int depth,
              function_ref<Location(LayerTag, FusedLoc)> replace) {
  if (depth == mostWrappers)
    return location;
  if (auto named = dyn_cast<NameLoc>(location)) {
    Location child = replaceWithin(named.getChildLoc(), depth + 1, replace);
    return child == named.getChildLoc() ? named
                                        : NameLoc::get(named.getName(), child);
  }
  auto fused = dyn_cast<FusedLoc>(location);
  if (!fused || fused.getLocations().empty())
    return location;
  if (std::optional<LayerTag> tag = tagOf(fused))
    return replace(*tag, fused);
  // Only the first part of a fused location names anything.
  SmallVector<Location> parts(fused.getLocations());
  parts[0] = replaceWithin(parts[0], depth + 1, replace);
  return parts[0] == fused.getLocations()[0]
             ? location
             : FusedLoc::get(location.getContext(), parts, fused.getMetadata());
}

Location
LayerTag::replaceIn(Location location,
                    function_ref<Location(LayerTag, FusedLoc)> replace) {
  return replaceWithin(location, 0, replace);
}

} // namespace tpuc

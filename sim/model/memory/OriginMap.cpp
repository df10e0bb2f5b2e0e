#include "sim/model/memory/OriginMap.h"

#include <utility>

namespace tpusim {

std::optional<Origin> OriginMap::findUniform(int64_t start, int64_t end) const {
  if (start == end)
    return known;
  auto next = starts.upper_bound(start);
  if (next != starts.end() && next->first < end)
    return std::nullopt;
  return std::prev(next)->second;
}

std::vector<OriginMap::Range> OriginMap::rangesIn(int64_t start,
                                                  int64_t end) const {
  std::vector<Range> ranges;
  for (auto next = starts.upper_bound(start); start < end; ++next) {
    bool isLast = next == starts.end() || next->first >= end;
    ranges.push_back(
        {start, isLast ? end : next->first, std::prev(next)->second});
    if (isLast)
      break;
    start = next->first;
  }
  return ranges;
}

Origin OriginMap::of(const Region &region) const {
  if (std::optional<Origin> uniform = findUniform(region.start, region.end))
    return *uniform;
  Origin origin = known;
  forEachIndex(region.counts, [&](const Dims &index) {
    int64_t start = region.start + index.dot(region.strides);
    if (origin != tensorData)
      for (const Range &range : rangesIn(start, start + region.runBytes))
        origin = merge(origin, range.origin);
  });
  return origin;
}

void OriginMap::set(const Range &range) {
  if (range.start == range.end)
    return;
  auto first = starts.lower_bound(range.start);
  auto next = starts.upper_bound(range.end);
  Origin before = std::prev(first)->second, after = std::prev(next)->second;
  starts.erase(first, next);
  if (before != range.origin)
    starts.emplace_hint(next, range.start, range.origin);
  if (after != range.origin)
    starts.emplace_hint(next, range.end, after);
  mayHaveKnown |= range.origin == known;
}

void OriginMap::set(const Region &region, Origin origin) {
  if (region.empty() || findUniform(region.start, region.end) == origin)
    return;
  forEachIndex(region.counts, [&](const Dims &index) {
    int64_t start = region.start + index.dot(region.strides);
    set({start, start + region.runBytes, origin});
  });
}

void OriginMap::forgetKnown(Origin origin) {
  if (!std::exchange(mayHaveKnown, false))
    return;
  std::optional<Origin> previous;
  for (auto range = starts.begin(); range != starts.end();) {
    if (range->second == known)
      range->second = origin;
    bool continues = std::exchange(previous, range->second) == range->second;
    range = continues ? starts.erase(range) : std::next(range);
  }
}

} // namespace tpusim

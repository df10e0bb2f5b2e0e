#include "sim/isa/Region.h"

#include "sim/support/Errors.h"

#include <numeric>

namespace tpusim {

Region Region::of(Space space, int64_t address, int64_t elementBytes,
                  const Dims &shape, const Dims &strides) {
  Region region;
  region.space = space;
  if (std::ranges::count(shape, 0) > 0 || elementBytes == 0)
    return region;

  __int128 start = address;
  __int128 end = start + elementBytes;
  std::array<std::pair<int64_t, int64_t>, maxRank> axes; // Stride and count.
  int rank = 0;
  for (int dim = 0; dim < shape.size(); ++dim) {
    __int128 reach = static_cast<__int128>(strides[dim]) * (shape[dim] - 1);
    (reach < 0 ? start : end) += reach;
    if (start < -(1LL << 60) || end > (1LL << 60))
      break;
    if (reach != 0)
      axes[rank++] = {std::abs(strides[dim]), shape[dim]};
  }
  if (start < -(1LL << 60) || end > (1LL << 60))
    throw fault("out-of-range access from {} address {:#x}", nameOf(space),
                address);
  region.start = static_cast<int64_t>(start);
  region.end = static_cast<int64_t>(end);

  std::sort(axes.begin(), axes.begin() + rank);
  region.runBytes = elementBytes;
  int first = 0;
  for (; first < rank && axes[first].first <= region.runBytes; ++first)
    region.runBytes += axes[first].first * (axes[first].second - 1);
  for (int i = rank - 1; i >= first; --i) {
    region.strides.append(axes[i].first);
    region.counts.append(axes[i].second);
  }
  return region;
}

Region Region::ofElements(Space space, int64_t address, ElementType type,
                          int64_t count, const Dims &shape,
                          const Dims &strides) {
  Region exact = of(space, address, count * byteSizeOf(type), shape, strides);
  if (!isPacked(type) || exact.empty())
    return exact;
  int64_t first = byteAddressOf(type, exact.start);
  Region region =
      of(space, first, byteAddressOf(type, exact.end - 1) + 1 - first, {}, {});
  region.halves = std::make_shared<Region>(exact);
  return region;
}

namespace {

/// The same region, counted in half bytes.
Region inHalves(Region region) {
  if (region.halves)
    return *region.halves;
  for (int64_t *length : {&region.start, &region.end, &region.runBytes})
    *length *= 2;
  for (int dim = 0; dim < region.strides.size(); ++dim)
    region.strides[dim] *= 2;
  return region;
}

int64_t floorDiv(int64_t value, int64_t unit) {
  return value / unit - (value % unit < 0);
}

/// Decides whether `sum(stride[i] * x[i])`, with each x in its range, can fall
/// in an interval. For nested strides each level leaves at most a few choices.
class BoundedSum {
public:
  void addTerm(int64_t stride, int64_t least, int64_t most) {
    Term *term = std::find_if(terms.begin(), terms.begin() + count,
                              [&](Term &t) { return t.stride == stride; });
    if (term == terms.begin() + count)
      ++count;
    term->stride = stride;
    term->least += least;
    term->most += most;
  }

  bool canReach(int64_t low, int64_t high) {
    std::sort(terms.begin(), terms.begin() + count,
              [](Term &a, Term &b) { return a.stride > b.stride; });
    for (int i = count - 1; i >= 0; --i) {
      Term &term = terms[i];
      const Term &next = terms[i + 1];
      term.leastSum = next.leastSum + term.stride * term.least;
      term.mostSum = next.mostSum + term.stride * term.most;
      term.divisor = std::gcd(next.divisor, term.stride);
    }
    return search(0, low, high);
  }

private:
  struct Term {
    int64_t stride = 0, least = 0, most = 0;
    /// The range of the sum from this term on, and the gcd of its strides.
    int64_t leastSum = 0, mostSum = 0, divisor = 0;
  };

  bool search(int level, int64_t low, int64_t high) const {
    if (level == count)
      return low <= 0 && high >= 0;
    const Term &term = terms[level];
    const Term &rest = terms[level + 1];
    if (floorDiv(high, term.divisor) * term.divisor < low)
      return false;
    int64_t first =
        std::max(term.least, -floorDiv(rest.mostSum - low, term.stride));
    int64_t last =
        std::min(term.most, floorDiv(high - rest.leastSum, term.stride));
    for (int64_t x = first; x <= last; ++x)
      if (search(level + 1, low - x * term.stride, high - x * term.stride))
        return true;
    return false;
  }

  std::array<Term, 2 * maxRank + 1> terms;
  int count = 0;
};

const Region *findOverlap(const std::vector<Region> &earlier,
                          const std::vector<Region> &later) {
  for (const Region &second : later)
    for (const Region &first : earlier)
      if (overlaps(first, second))
        return &second;
  return nullptr;
}

} // namespace

bool overlapsWithinBounds(const Region &a, const Region &b) {
  if (a.halves || b.halves)
    return overlaps(inHalves(a), inHalves(b));
  if (a.start == b.start || (a.counts.empty() && b.counts.empty()))
    return true;
  int64_t gap = b.start - a.start;
  // Two tiles of one matrix are by far the most frequent case.
  if (a.strides.size() == 1 && a.strides == b.strides)
    return std::max(1 - b.counts[0],
                    floorDiv(gap - a.runBytes, a.strides[0]) + 1) <=
           std::min(a.counts[0] - 1,
                    floorDiv(gap + b.runBytes - 1, a.strides[0]));
  BoundedSum sum;
  for (int i = 0; i < a.counts.size(); ++i)
    sum.addTerm(a.strides[i], 0, a.counts[i] - 1);
  for (int i = 0; i < b.counts.size(); ++i)
    sum.addTerm(b.strides[i], 1 - b.counts[i], 0);
  return sum.canReach(gap - a.runBytes + 1, gap + b.runBytes - 1);
}

const Region *findConflict(const Footprint &earlier, const Footprint &later) {
  if (const Region *region = findOverlap(earlier.writes, later.reads))
    return region;
  if (const Region *region = findOverlap(earlier.writes, later.writes))
    return region;
  return findOverlap(earlier.reads, later.writes);
}

} // namespace tpusim

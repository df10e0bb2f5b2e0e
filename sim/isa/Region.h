#pragma once

#include "sim/isa/Isa.h"
#include "sim/support/Integers.h"

#include <memory>

namespace tpusim {

/// The bytes that a strided access touches, in a normal form: equal runs at
/// `start + sum(index[i] * strides[i])`, with positive, descending strides.
struct Region {
  Space space = Space::Vmem;
  int64_t start = 0;
  int64_t end = 0; ///< One past the last byte; `start` if there is none.
  int64_t runBytes = 0;
  Dims counts;
  Dims strides;
  /// For packed elements, the exact region, which counts half bytes. The other
  /// members then describe one run of bytes that encloses it.
  std::shared_ptr<const Region> halves;

  /// Throws a fault if an address would pass 2^60.
  static Region of(Space space, int64_t address, int64_t elementBytes,
                   const Dims &shape, const Dims &strides);

  /// The same for runs of `count` elements, at an instruction's address.
  static Region ofElements(Space space, int64_t address, ElementType type,
                           int64_t count, const Dims &shape,
                           const Dims &strides);

  bool empty() const { return start == end; }
};

/// The slow part of `overlaps`, for regions whose address ranges intersect.
bool overlapsWithinBounds(const Region &a, const Region &b);

/// The test is exact: regions that interleave but share no byte do not overlap.
inline bool overlaps(const Region &a, const Region &b) {
  return a.start < b.end && b.start < a.end && a.space == b.space &&
         !a.empty() && !b.empty() && overlapsWithinBounds(a, b);
}

/// What one instruction reads and writes. It feeds the scoreboard, the bounds
/// checks and the race checks.
struct Footprint {
  std::vector<Region> reads;
  std::vector<Region> writes;
};

/// Returns a region of `later` that shares a byte with `earlier`, where one of
/// the two writes that byte; else null.
const Region *findConflict(const Footprint &earlier, const Footprint &later);

} // namespace tpusim

#pragma once

#include "compiler/builders/Scalars.h"

namespace tpuc {

/// Most comparators compute one integer key from each element, and compare the
/// keys. An element's rank is then its key, followed by the bits of its
/// position. Ranks all differ, so a stable sort only needs their minima and
/// maxima, and computes each key once. These are the regions of kernel.sort
/// that go to ranks and back.
struct SortRanks {
  /// Leaves both regions empty if `precedes` has no such key of up to 32 bits.
  /// It takes two lists of `elements`, from a row of `length`. If the order is
  /// `reversed`, so is that of equal elements.
  void
  find(Location location, TypeRange elements,
       function_ref<Value(const Scalars &, ValueRange, ValueRange)> precedes,
       int64_t length, bool reversed);

  Region rank, unrank;
};

} // namespace tpuc

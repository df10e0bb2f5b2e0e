#pragma once

/// What it takes to share a strided access among threads.

#include "sim/support/Integers.h"

#include <span>

namespace tpusim {

/// Like `forEachIndex`, from the index numbered `first` up to `end`.
template <typename Visit>
void forEachIndexFrom(int64_t first, int64_t end, const Dims &shape,
                      Visit &&visit) {
  Dims index(shape.size(), 0);
  int64_t left = end - first;
  for (int dim = shape.size() - 1; first > 0 && dim >= 0; first /= shape[dim--])
    index[dim] = first % shape[dim];
  for (; left > 0; --left) {
    visit(index);
    for (int dim = shape.size() - 1; dim >= 0 && ++index[dim] == shape[dim];
         --dim)
      index[dim] = 0;
  }
}

/// Whether it is certain that no two of these runs share a byte.
inline bool areDisjointRuns(int64_t runBytes, const Dims &counts,
                            const Dims &strides) {
  std::array<std::pair<int64_t, int64_t>, maxRank> axes; // Stride and count.
  for (int dim = 0; dim < counts.size(); ++dim)
    axes[dim] = {std::abs(strides[dim]), counts[dim]};
  std::sort(axes.begin(), axes.begin() + counts.size());
  for (auto [stride, count] : std::span(axes).first(counts.size())) {
    if (count > 1 && stride < runBytes)
      return false;
    runBytes += stride * (count - 1);
  }
  return true;
}

} // namespace tpusim

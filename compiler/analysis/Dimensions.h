#pragma once

/// Lists of dimension numbers.

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Whether `dims` are different dimensions of a tensor of `rank`.
inline bool areDimensions(ArrayRef<int64_t> dims, size_t rank) {
  return llvm::all_of(dims, [&](int64_t dim) {
    return dim >= 0 && std::cmp_less(dim, rank) && llvm::count(dims, dim) == 1;
  });
}

/// The dimensions of a tensor of `rank` that are not among `dims`, in order.
inline Shape otherDimensions(ArrayRef<int64_t> dims, size_t rank) {
  return llvm::filter_to_vector<6>(llvm::seq<int64_t>(rank), [&](int64_t dim) {
    return !llvm::is_contained(dims, dim);
  });
}

inline Shape allDims(size_t rank) { return otherDimensions({}, rank); }

/// The dimension that each result of a projected permutation is.
inline Shape dimsOf(AffineMap map) {
  return llvm::map_to_vector<6>(
      llvm::seq(map.getNumResults()),
      [&](unsigned dim) -> int64_t { return map.getDimPosition(dim); });
}

/// The entry of `list` at each of `positions`.
auto pick(const auto &list, const auto &positions) {
  return llvm::map_to_vector<6>(positions, [&](size_t i) { return list[i]; });
}

} // namespace tpuc

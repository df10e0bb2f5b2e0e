#include "compiler/codegen/LoopMerges.h"

namespace tpuc {

LoopMerges::LoopMerges(ArrayRef<int64_t> givenExtents,
                       ArrayRef<StridedOperand> operands,
                       ArrayRef<int64_t> givenVarying,
                       ArrayRef<int64_t> apart) {
  Shape extents(givenExtents), varying(givenVarying);
  auto isFree = [&](int64_t loop) {
    return extents[loop] > 1 && !llvm::is_contained(apart, loop);
  };
  auto mergeInto = [&](int64_t inner) {
    if (!isFree(inner) || llvm::is_contained(varying, inner))
      return false;
    for (int64_t outer = 0; outer < std::ssize(extents); ++outer) {
      if (outer == inner || !isFree(outer) ||
          llvm::any_of(operands, [&](const StridedOperand &operand) {
            return operand.strides[outer] !=
                   operand.strides[inner] * extents[inner];
          }))
        continue;
      pairs.push_back({outer, inner});
      extents[inner] *= std::exchange(extents[outer], 1);
      llvm::replace(varying, outer, inner);
      return true;
    }
    return false;
  };
  for (int64_t inner = 0; inner < std::ssize(extents); ++inner)
    while (mergeInto(inner)) {
    }
}

Shape LoopMerges::apply(ArrayRef<int64_t> extents) const {
  Shape merged(extents);
  for (auto [outer, inner] : pairs)
    merged[inner] *= std::exchange(merged[outer], 1);
  return merged;
}

Shape LoopMerges::varyingAfter(ArrayRef<int64_t> varying) const {
  Shape after(varying);
  for (auto [outer, inner] : pairs)
    llvm::replace(after, outer, inner);
  return after;
}

} // namespace tpuc

#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The bits that one element of a tensor or a scalar takes in memory.
inline int64_t bitsIn(Type type) { return infoOf(elementTypeOf(type)).bits; }

/// The lowest finite number of a float type.
inline double lowestOf(Type type) {
  return APFloat::getLargest(cast<FloatType>(type).getFloatSemantics(),
                             /*Negative=*/true)
      .convertToDouble();
}

} // namespace tpuc

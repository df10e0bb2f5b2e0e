#pragma once

#include "compiler/builders/Scalars.h"
#include "compiler/ir/Tpu.h"

namespace tpuc {

/// As in " at grid step (3, 0)".
inline std::string atStep(ArrayRef<std::string> index) {
  return index.empty() ? "" : " at grid step (" + llvm::join(index, ", ") + ")";
}

/// Builds a `tpu.check` whose message goes on to name the step.
inline void checkAtStep(const Scalars &s, Value value, Value limit,
                        const std::string &message, SmallVector<Value> shown,
                        ValueRange gridIndex) {
  gridIndex = gridIndex.take_front(tpusim::maxRank - shown.size());
  llvm::append_range(shown, gridIndex);
  tpu::CheckOp::create(
      s.builder, s.location, value, limit,
      message + atStep(SmallVector<std::string>(gridIndex.size(), "{}")),
      shown);
}

} // namespace tpuc

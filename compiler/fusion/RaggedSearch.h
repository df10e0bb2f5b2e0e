#pragma once

#include "compiler/fusion/BlockSearch.h"
#include "compiler/ir/Kernel.h"

namespace tpuc {

/// Finds fast blockings for ragged products. Those that differ only in their
/// tensors are searched once.
class RaggedSearch {
public:
  /// `pinned` is empty, or the only block sizes to consider.
  const BlockSearch::Result &best(kernel::RaggedProductOp op,
                                  ArrayRef<int64_t> pinned);

private:
  std::map<std::pair<std::string, Shape>, BlockSearch::Result> results;
};

} // namespace tpuc

#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc::shard {

/// Undoes the merging of dimensions for a product, as of the batch with the
/// heads or the sequence: only the major part of a merged one could be sharded.
void splitMergedDims(func::FuncOp entry);

} // namespace tpuc::shard

#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc::shard {

/// Splits up dimensions that a front end merged for a matmul, such as [batch,
/// heads] into [batch * heads]. Only the major part of a merged dimension can
/// be sharded, so the heads could otherwise not be.
void splitMergedDims(func::FuncOp entry);

} // namespace tpuc::shard

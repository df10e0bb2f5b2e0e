#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The most generics that share a kernel.
constexpr size_t maxGroupMembers = 16;

/// The generics from `first` to the next contraction that depends on it, in
/// program order, if there is a softmax between the two and they number at most
/// `limit`; else none.
SmallVector<linalg::GenericOp, 2> findAttention(linalg::GenericOp first,
                                                size_t limit);

} // namespace tpuc

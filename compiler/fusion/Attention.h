#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The most generics that share a kernel.
constexpr size_t maxGroupMembers = 16;

/// The generics of the attention that the product `first` belongs to, in
/// program order, if they number at most `limit`; else none. If its scores are
/// worth recomputing, those are all that handle them. Otherwise they reach from
/// `first` to the next contraction that depends on it, with a softmax between
/// the two.
SmallVector<linalg::GenericOp, 2> findAttention(linalg::GenericOp first,
                                                size_t limit);

} // namespace tpuc

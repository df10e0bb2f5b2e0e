#pragma once

/// A stack is a tensor of a loop's state that gets one slice on each trip, as
/// the outputs of a scan do. The trips write every slice once.

#include "compiler/analysis/LoopCounters.h"

namespace tpuc {

/// If this argument of a loop's body is a stack, returns the scatter that
/// writes its slices.
kernel::ScatterOp findStacking(BlockArgument stack,
                               const LoopCounters &counters);

/// If a gather or a scatter in a loop's body moves one whole slice on each
/// trip, returns the numbers of those slices.
std::optional<Shape> sliceNumbersOf(Operation *op,
                                    const LoopCounters &counters);

/// If the gather is in a later loop, and reads one slice of a stack on each
/// trip, returns the scatter that wrote them. A scan's gradient reads its
/// residuals in that way.
kernel::ScatterOp findWriterOf(kernel::GatherOp gather);

} // namespace tpuc

#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The arguments' types, with the `NAME=AxBxC` of `--shape` filled in. Reports
/// the flags that are missing or do not fit.
FailureOr<SmallVector<Type>> bindArguments(func::FuncOp entry,
                                           ArrayRef<std::string> flags);

/// Gives `value` a shape that its own allows, and that is not absurdly large.
LogicalResult setShape(Value value, ArrayRef<int64_t> shape);

/// For an upstream op whose operands have static shapes: gives its results
/// theirs, or erases it if it only asks about shapes. Its regions are left.
LogicalResult makeStatic(Operation *op);

/// Whether the loop cuts slices whose sizes change from trip to trip.
bool changesShapes(scf::ForOp loop);
/// Replaces a loop by its trips.
LogicalResult unroll(scf::ForOp loop);

} // namespace tpuc

#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// The arguments' types, with the `NAME=AxBxC` of `--shape` filled in. Reports
/// the flags that are missing or do not fit.
FailureOr<SmallVector<Type>> bindArguments(func::FuncOp entry,
                                           ArrayRef<std::string> flags);

/// Gives `value` a shape that its own allows, and that is not absurdly large.
LogicalResult setShape(Value value, ArrayRef<int64_t> shape);

/// Gives static shapes to the results of an upstream op whose operands have
/// them. An op that only queries a shape is replaced by its answer. The op's
/// regions are not visited.
LogicalResult makeStatic(Operation *op);

/// Whether the loop cuts slices whose sizes change from trip to trip.
bool changesShapes(scf::ForOp loop);
/// Unrolls the loop completely.
LogicalResult unroll(scf::ForOp loop);

} // namespace tpuc

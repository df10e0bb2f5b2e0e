#pragma once

#include "compiler/builders/SpecialFunctions.h"

namespace tpuc {

/// Integers lose their sign; other types stay.
Type signlessOf(Type type);
bool hasUnsignedElements(Value value);

/// What `stablehlo.convert` does to one element. `from` and `to` are the types
/// before `signlessOf`.
Value convertElement(const Scalars &scalars, Value value, Type from, Type to);

/// Floats are in IEEE's total order. `type` still has its sign.
Value isGreater(const Scalars &scalars, Type type, Value a, Value b);

/// Computes one element of an elementwise StableHLO or CHLO op. Returns null if
/// the op is not one, or not for its element types.
Value computeElement(const Scalars &scalars, Operation *op,
                     ValueRange operands);

/// Computes a region that works on single elements, as a reduction's does. It
/// must give `results`. `lowered` has the tensors that it may capture.
FailureOr<SmallVector<Value>> computeRegion(OpBuilder &builder, Region &region,
                                            const IRMapping &lowered,
                                            ValueRange arguments,
                                            TypeRange results);

} // namespace tpuc

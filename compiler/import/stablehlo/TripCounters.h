#pragma once

/// A program has no hidden state for `stablehlo.rng` to advance. Its numbers
/// differ from trip to trip because the loops around it count their trips.

#include "compiler/builders/StablehloBuilder.h"

namespace tpuc {

/// Gives each `stablehlo.while` that holds a `stablehlo.rng` a counter, as the
/// last value of its state. Reports a `stablehlo.rng` in any other loop.
LogicalResult countTrips(func::FuncOp entry);

/// A 64-bit number that is far from that of any other trip of the counted loops
/// around `op`. Null if `op` stands in no loop.
Value scatteredTripNumber(StablehloBuilder &builder, Operation *op);

} // namespace tpuc

#pragma once

/// The regions of kernel.scatter, kernel.scan and kernel.sort, which work on
/// single elements.

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Fills an empty region with one that returns `body` of its arguments.
void buildElementRegion(
    Region &region, Location location, TypeRange arguments,
    function_ref<SmallVector<Value>(OpBuilder &, ValueRange)> body);

/// Whether a kernel can repeat the region on any elements, and on padding: it
/// has no loop, reads no tensor, and its arguments take whole bytes in memory.
bool isPlainArithmetic(Region &region);

/// Makes a region that rounds to floats narrower than f32 compute in f32,
/// unless it depends on their width.
void widenFloats(Region &region);

/// Whether the region returns `state` when it gets that state twice.
bool keepsState(Region &region, ArrayRef<Attribute> state);

/// Whether a region that combines two states is associative, up to rounding, on
/// a fixed set of samples.
bool seemsAssociative(Region &region);

} // namespace tpuc

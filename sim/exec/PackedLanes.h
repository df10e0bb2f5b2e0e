#pragma once

#include "sim/exec/SimdLanes.h"
#include "sim/isa/Operations.h"

namespace tpusim {

/// Does the load, store or reduction `op`, whose type is packed, between the
/// register `lanes` and a plane. The plane's strides count elements, and its
/// first is `first` elements after `plane.start`.
void accessPackedLanes(const VectorOp &op, std::byte *lanes,
                       const LanePlane &plane, int64_t first);

} // namespace tpusim

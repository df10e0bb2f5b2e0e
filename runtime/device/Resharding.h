#pragma once

#include "sim/program/Executable.h"

namespace tpusim {

/// Whether each of the chips holds the same part under both layouts, which must
/// be those of one tensor.
bool areShardedAlike(const Buffer &a, const Buffer &b, int64_t chips);

/// The assembly of a program whose input `from` is sharded as the first layout
/// says, and whose output is the same tensor, sharded as the second says.
///
/// Each chip gets each piece of its new part from the nearest chip that holds
/// it, which may be itself. From rows to columns on two chips, for example,
/// each chip keeps one quarter of the matrix and sends one to the other.
std::string writeResharding(const Buffer &from, const Buffer &to,
                            const Topology &topology);

} // namespace tpusim

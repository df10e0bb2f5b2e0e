#pragma once

/// The two halves of a copy between chips, in a timing-only run that follows
/// tensors. A copy carries values only if all of them are known.

#include "sim/model/ici/IciUnit.h"

namespace tpusim {

/// Returns the origin of the copy's source, and packs it if it is known.
Origin packKnown(KnownHbm &hbm, const IciCommand &command,
                 std::vector<std::byte> &packed);

/// `hbm` is that of the receiving chip.
void landKnown(KnownHbm &hbm, const IciCommand &command, Origin origin,
               std::span<const std::byte> packed);

} // namespace tpusim

#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Where an op of a folded model came from; see `LayerFolding`. It is kept in
/// the op's location, which is the only thing that all passes hand on.
struct LayerTag {
  /// Which of the model's stacks of equal layers it is in.
  int64_t stack = 0;
  int64_t layer = 0, position = 0;
  /// How many layers of the whole model this one stands for.
  int64_t copies = 1;

  static std::optional<LayerTag> of(Location location);
  Location attachTo(Location location) const;
  /// Replaces each tagged part of `location`.
  static Location replaceIn(Location location,
                            function_ref<Location(LayerTag, FusedLoc)> replace);
};

} // namespace tpuc

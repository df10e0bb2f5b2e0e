#pragma once

#include "compiler/import/layers/Layer.h"

#include <vector>

namespace tpusim {

/// Reads a table of layers as SCALE-Sim's users keep them, which docs/models.md
/// describes. The result has at least one layer.
std::vector<Layer> readLayerTable(std::string_view text,
                                  std::string_view origin);

} // namespace tpusim

#pragma once

#include "compiler/import/layers/Layer.h"

#include <vector>

namespace tpusim {

/// Reads a table of layers, as docs/guides/layer-tables.md describes it. The
/// result has at least one layer.
std::vector<Layer> readLayerTable(std::string_view text,
                                  std::string_view origin);

} // namespace tpusim

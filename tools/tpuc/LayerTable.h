#pragma once

#include <cstdint>
#include <string>

namespace tpusim {

/// A table of layers as SCALE-Sim's users keep them, turned into one program.
struct LayerTable {
  static LayerTable read(std::string_view text, std::string_view origin);

  std::string stablehlo;
  /// The tensors of the largest layer.
  double mostBytes = 0;
};

} // namespace tpusim

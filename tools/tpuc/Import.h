#pragma once

#include "tpusim/Tensor.h"

namespace tpusim {

struct ImportedModel {
  std::string text;
  NamedTensors weights;
  /// For a table of layers: what the largest needs of HBM.
  std::optional<double> layerBytes;
};

/// Reads a model as `tpuc::compile` takes it. What only PyTorch or JAX can read
/// goes through the Python package, in the interpreter that TPUSIM_PYTHON
/// names, else the checkout's .venv, else `python3`.
ImportedModel importModel(const std::filesystem::path &path,
                          const std::vector<std::string> &shapes);

} // namespace tpusim

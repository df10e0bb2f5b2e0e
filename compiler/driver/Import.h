#pragma once

#include "compiler/import/layers/Layer.h"
#include "sim/program/Interface.h"
#include "tpusim/Tensor.h"

namespace tpusim {

struct ImportedModel {
  std::string text;
  NamedTensors weights;
  Interface interface;
  /// The rows of a table of layers, of which `text` has all.
  std::vector<Layer> layers;
};

/// Reads a model as `tpuc::compile` takes it. What only PyTorch or JAX can read
/// goes through the Python package, in the interpreter that TPUSIM_PYTHON
/// names, else the checkout's .venv, else `python3`.
ImportedModel importModel(const std::filesystem::path &path,
                          const std::vector<std::string> &shapes);

/// Reads the StableHLO that the Python package wrote to `path`, with the
/// weights and the interface that it put beside it.
ImportedModel readStagedModel(const std::filesystem::path &path);

} // namespace tpusim

#pragma once

#include "tpusim/Tensor.h"

namespace tpusim {

struct ImportedModel {
  std::string text;
  NamedTensors weights;
};

/// Runs the Python package's importer on a .pt2 file, in the interpreter that
/// TPUSIM_PYTHON names, else the checkout's .venv, else `python3`.
ImportedModel importTorchModel(const std::filesystem::path &path);

} // namespace tpusim

#include "tools/tpuc/TorchImport.h"

#include "sim/arch/Errors.h"
#include "sim/arch/Files.h"
#include "tools/Process.h"

namespace tpusim {

static std::string findPython() {
  if (const char *chosen = std::getenv("TPUSIM_PYTHON"))
    return chosen;
  std::filesystem::path venv = programFolder() / "../../.venv/bin/python";
  return exists(venv) ? venv.lexically_normal().string() : "python3";
}

ImportedModel importTorchModel(const std::filesystem::path &path) {
  readFile(path); // A missing file needs no Python to report.
  TemporaryFolder folder;
  auto text = folder / "model.mlir";
  auto weights = folder / "weights.safetensors";
  auto message = folder / "error.txt";
  std::string python = findPython();
  ProcessResult result = runProcess(
      {python, "-P", "-m", "tpusim._torch", path, text, weights, message});
  if (exists(message))
    throw badInput("{}", readFile(message).text());
  if (result.status != 0)
    throw badInput(
        "{}: the PyTorch importer failed in {}; TPUSIM_PYTHON must name "
        "a Python that has tpusim and torch\n{}",
        path.string(), python, result.errorOutput);
  return {std::string(readFile(text).text()), readTensors(weights)};
}

} // namespace tpusim

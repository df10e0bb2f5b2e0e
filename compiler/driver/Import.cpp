#include "compiler/driver/Import.h"

#include "compiler/import/layers/Csv.h"
#include "compiler/import/layers/LayerTable.h"
#include "sim/support/Errors.h"
#include "sim/support/Files.h"
#include "sim/support/Process.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <unistd.h>

namespace tpusim {

/// A jax.export artifact holds MLIR bytecode. In such bytecode, StableHLO's
/// attributes have an encoding that only its own implementation knows.
static bool needsJax(std::string_view bytes) {
  using namespace std::string_view_literals;
  size_t magic = bytes.find("ML\xefR");
  if (magic == std::string_view::npos)
    return false;
  return magic > 0 ||
         std::ranges::any_of(
             std::array{"\0vhlo\0"sv, "\0stablehlo\0"sv, "\0chlo\0"sv},
             [&](std::string_view dialect) {
               return bytes.find(dialect) != std::string_view::npos;
             });
}

ImportedModel readStagedModel(const std::filesystem::path &path) {
  ImportedModel model = {std::string(readFile(path).text())};
  if (auto weights = path.parent_path() / "weights.safetensors";
      exists(weights))
    model.weights = readTensors(weights);
  if (auto file = path.parent_path() / "interface.json"; exists(file)) {
    auto interface = nlohmann::json::parse(readFile(file).text());
    interface.at("weight_aliases").get_to(model.interface.weightAliases);
    interface.at("signature").get_to(model.interface.signature);
  }
  return model;
}

static ImportedModel importInPython(const std::filesystem::path &path,
                                    const std::vector<std::string> &shapes) {
  TemporaryFolder folder;
  auto text = folder / "model.mlir";
  auto message = folder / "error.txt";
  std::string python = findPython();
  std::vector<std::string> command = {python, "-P", "-m",   "tpusim._import",
                                      path,   text, message};
  command.insert(command.end(), shapes.begin(), shapes.end());
  ProcessResult result = runProcess(command);
  if (exists(message))
    throw badInput("{}", readFile(message).text());
  if (result.status != 0)
    throw badInput("{}: the importer failed in {}; TPUSIM_PYTHON must name a "
                   "Python that has tpusim and {}\n{}",
                   path.string(), python,
                   path.extension() == ".pt2" ? "torch" : "jax",
                   result.errorOutput);
  return readStagedModel(text);
}

ImportedModel importModel(const std::filesystem::path &path,
                          const std::vector<std::string> &shapes) {
  std::string extension = path.extension();
  if (extension == ".csv" || extension == ".CSV" || extension == ".tsv") {
    SharedBytes bytes = readFile(path, maxCsvMib, "a table");
    std::vector<Layer> layers = readLayerTable(bytes.text(), path.string());
    return {.text = stablehloOf(layers, path.string()), .layers = layers};
  }
  // An archive may be huge, and only Python reads it.
  if (extension == ".pt2" && access(path.c_str(), R_OK) == 0)
    return importInPython(path, shapes);
  SharedBytes bytes = readFile(path);
  if (extension != ".s" && needsJax(bytes.text()))
    return importInPython(path, shapes);
  // XLA's dumps end in .txt.
  if (std::ranges::count(std::array<std::string_view, 5>{".mlir", ".mlirbc",
                                                         ".hlo", ".txt", ".s"},
                         extension) == 0)
    throw badInput(
        "{}: expected a .pt2, .mlir, .mlirbc, .hlo, .csv or .s file, a "
        "jax.export artifact, or a .tpux with --emit asm",
        path.string());
  return {std::string(bytes.text())};
}

} // namespace tpusim

#include "runtime/python/NativeFiles.h"

#include "sim/support/Files.h"
#include "sim/support/OutputPaths.h"
#include "sim/target/TargetFile.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace tpusim {

using RolesAndPaths =
    std::vector<std::pair<std::string, std::filesystem::path>>;

static std::vector<FileUse> usesOf(const RolesAndPaths &pairs) {
  std::vector<FileUse> uses;
  uses.reserve(pairs.size());
  for (const auto &[role, path] : pairs)
    uses.push_back({role, path});
  return uses;
}

void defineFileFunctions(nb::module_ &module) {
  module.attr("presets") = presetNames();
  module.def("write_file",
             [](const std::filesystem::path &path, const nb::bytes &contents) {
               std::string_view bytes(contents.c_str(), contents.size());
               nb::gil_scoped_release released;
               writeFile(path, bytes);
             });
  module.def("check_output_paths",
             [](const RolesAndPaths &inputs, const RolesAndPaths &outputs) {
               checkOutputPaths(usesOf(inputs), usesOf(outputs));
             });
}

} // namespace tpusim

#pragma once

#include <nanobind/nanobind.h>

namespace tpusim {

/// Adds `presets`, `write_file` and `check_output_paths`, through which the
/// Python package treats files as the commands do.
void defineFileFunctions(nanobind::module_ &module);

} // namespace tpusim

#pragma once

#include <string>
#include <vector>

namespace tpusim {

struct CsvRow {
  size_t line = 0;
  /// Without quotes and space around them, and without empty ones at the end.
  std::vector<std::string> cells;
};

/// The rows that hold anything. Cells are parted by commas, tabs
/// or semicolons, whichever the file has most of.
std::vector<CsvRow> readCsv(std::string_view text, std::string_view origin);

} // namespace tpusim

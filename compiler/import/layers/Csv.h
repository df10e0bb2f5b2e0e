#pragma once

#include <string>
#include <vector>

namespace tpusim {

/// The limit on a table's file, which whoever reads the file enforces.
constexpr size_t maxCsvMib = 16;

struct CsvRow {
  size_t line = 0;
  /// Without quotes and space around them, and without empty ones at the end.
  std::vector<std::string> cells;

  /// A cell beyond the row's end is empty.
  std::string_view cell(size_t column) const {
    return column < cells.size() ? cells[column] : std::string_view();
  }
};

struct CsvTable {
  /// A comma, a tab or a semicolon, whichever the file has most of.
  char separator = ',';
  /// The rows that hold anything.
  std::vector<CsvRow> rows;
};

CsvTable readCsv(std::string_view text, std::string_view origin);

} // namespace tpusim

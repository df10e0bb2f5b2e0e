#include "compiler/import/layers/Csv.h"

#include "sim/support/Errors.h"

#include <csv.h>

#include <algorithm>
#include <array>
#include <memory>

namespace tpusim {
namespace {

/// Spreadsheets also pad cells with no-break spaces.
std::string trimmed(std::string cell) {
  for (size_t at = 0; (at = cell.find("\xc2\xa0", at)) != std::string::npos;)
    cell.replace(at, 2, " ");
  cell.erase(0, cell.find_first_not_of(" \t"));
  cell.erase(cell.find_last_not_of(" \t") + 1);
  return cell;
}

/// Gathers what libcsv finds, and counts lines, which libcsv does not.
struct Collector {
  static void takeCell(void *bytes, size_t size, void *collector) {
    auto &self = *static_cast<Collector *>(collector);
    std::string cell(static_cast<const char *>(bytes), size);
    size_t breaks = std::ranges::count(cell, '\n');
    // A cell with both a line break and a quote may come from a quote that was
    // never closed, which swallows the rows up to the next quote.
    if (breaks > 0 && std::ranges::count(cell, '"') > 0 &&
        self.openQuoteLine == 0)
      self.openQuoteLine = self.line;
    self.line += breaks;
    self.row.cells.push_back(trimmed(std::move(cell)));
  }

  static void endRow(int terminator, void *collector) {
    auto &self = *static_cast<Collector *>(collector);
    std::vector<std::string> &cells = self.row.cells;
    bool endsCrLf =
        terminator == '\n' && self.lastTerminator == '\r' && cells.empty();
    self.line += endsCrLf ? 0 : 1;
    self.lastTerminator = terminator;
    while (!cells.empty() && cells.back().empty())
      cells.pop_back();
    if (!cells.empty())
      self.rows.push_back(std::move(self.row));
    self.row = {self.line};
  }

  std::vector<CsvRow> rows;
  CsvRow row = {1};
  size_t line = 1, openQuoteLine = 0;
  int lastTerminator = 0;
};

bool isWellFormed(std::string_view text, char separator) {
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  std::unique_ptr<csv_parser, decltype(&csv_free)> owner(&parser, csv_free);
  csv_set_delim(&parser, separator);
  return csv_parse(&parser, text.data(), text.size(), nullptr, nullptr,
                   nullptr) == text.size() &&
         csv_fini(&parser, nullptr, nullptr, nullptr) == 0;
}

} // namespace

CsvTable readCsv(std::string_view text, std::string_view origin) {
  if (text.find('\0') != std::string_view::npos)
    throw badInput("{}:1: this is not UTF-8 text; save it as CSV in UTF-8",
                   origin);
  text.remove_prefix(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
  char separator =
      std::ranges::max(std::array{',', '\t', ';'}, {},
                       [&](char c) { return std::ranges::count(text, c); });

  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  std::unique_ptr<csv_parser, decltype(&csv_free)> owner(&parser, csv_free);
  csv_set_delim(&parser, separator);
  csv_set_blk_size(&parser, text.size() + 1);
  Collector found;
  if (csv_parse(&parser, text.data(), text.size(), Collector::takeCell,
                Collector::endRow, &found) != text.size())
    throw badInput("{}:{}: {}", origin, found.line,
                   csv_strerror(csv_error(&parser)));
  // Parse strictly only at the end of the file, so that a quote in the middle
  // of a name or a note is just text.
  csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
  if (csv_fini(&parser, Collector::takeCell, Collector::endRow, &found) != 0 ||
      (found.openQuoteLine > 0 && !isWellFormed(text, separator)))
    throw badInput("{}:{}: a quote is never closed", origin,
                   found.openQuoteLine > 0 ? found.openQuoteLine : found.line);
  return {separator, std::move(found.rows)};
}

} // namespace tpusim

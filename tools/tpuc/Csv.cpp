#include "tools/tpuc/Csv.h"

#include "sim/arch/Errors.h"

#include <algorithm>
#include <array>

namespace tpusim {

static constexpr size_t maxBytes = 16 << 20;

static std::string trimmed(std::string cell) {
  for (size_t at = 0; (at = cell.find("\xc2\xa0", at)) != std::string::npos;)
    cell.replace(at, 2, " ");
  cell.erase(0, cell.find_first_not_of(" \t"));
  cell.erase(cell.find_last_not_of(" \t") + 1);
  return cell;
}

/// Takes a cell up to the character that ends it.
static std::string takeCell(std::string_view &text, char separator) {
  std::string cell;
  size_t at = text.find_first_not_of(' ');
  if (at != std::string_view::npos && text[at] == '"') {
    for (++at; !text.substr(at).starts_with('"') ||
               text.substr(at).starts_with("\"\"");
         ++at) {
      if (at >= text.size())
        throw badInput("a quote is never closed");
      at += text[at] == '"' ? 1 : 0;
      cell += text[at];
    }
    text.remove_prefix(at + 1);
  }
  size_t end = std::min(text.find_first_of(std::string{separator, '\r', '\n'}),
                        text.size());
  cell += text.substr(0, end);
  text.remove_prefix(end);
  return cell;
}

std::vector<CsvRow> readCsv(std::string_view text, std::string_view origin) {
  if (text.size() > maxBytes)
    throw badInput("{}: a table may have at most {} MiB", origin,
                   maxBytes >> 20);
  if (text.find('\0') != std::string_view::npos)
    throw badInput("{}:1: this is not UTF-8 text; save it as CSV in UTF-8",
                   origin);
  text.remove_prefix(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
  char separator =
      std::ranges::max(std::array{',', '\t', ';'}, {},
                       [&](char c) { return std::ranges::count(text, c); });
  std::vector<CsvRow> rows;
  for (size_t line = 1; !text.empty(); ++line) {
    CsvRow row = {line};
    for (bool goesOn = true; goesOn;) {
      std::string cell = at(fmt::format("{}:{}", origin, line),
                            [&] { return takeCell(text, separator); });
      line += std::ranges::count(cell, '\n');
      row.cells.push_back(trimmed(cell));
      goesOn = text.starts_with(separator);
      text.remove_prefix(
          text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
    }
    while (!row.cells.empty() && row.cells.back().empty())
      row.cells.pop_back();
    if (!row.cells.empty())
      rows.push_back(std::move(row));
  }
  return rows;
}

} // namespace tpusim

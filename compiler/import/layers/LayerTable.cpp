#include "compiler/import/layers/LayerTable.h"

#include "compiler/import/layers/LayerRow.h"
#include "sim/support/Errors.h"
#include "sim/support/Text.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>
#include <utility>

namespace tpusim {
namespace {

constexpr size_t maxLayers = 20'000;

int64_t countFilled(const CsvRow &row) {
  return std::ssize(row.cells) - std::ranges::count(row.cells, "");
}

bool hasNumbers(const CsvRow &row) {
  return std::ranges::any_of(std::span(row.cells).subspan(1), isNumber);
}

/// Tells headers, layers, and the rows that are neither from each other.
class TableReader {
public:
  TableReader(CsvTable table, std::string_view origin)
      : table(std::move(table)), origin(origin) {}

  std::vector<Layer> read() && {
    auto header = std::ranges::find_if(table.rows, namesSizes);
    for (auto row = table.rows.begin(); row != table.rows.end(); ++row) {
      if (row == header || (columns && isFurtherHeader(*row)))
        readHeader(*row);
      else if (columns)
        readRow(*row);
      else
        readOpeningRow(*row, /*headerFollows=*/header != table.rows.end());
    }
    if (layers.empty())
      throw badInput("{}: there is no layer; a row is 'name, M, N, K', or "
                     "'name, input height, input width, filter height, "
                     "filter width, channels, filters, stride'",
                     origin);
    // Warn only after the whole table has been read, so that any error is the
    // first line that the user sees.
    for (const std::string &warning : warnings)
      spdlog::warn("{}", warning);
    return std::move(layers);
  }

private:
  static bool namesSizes(const CsvRow &row) {
    return !hasNumbers(row) && LayerColumns::countSizeHeadings(row) >= 3;
  }

  void readHeader(const CsvRow &row) {
    columns = LayerColumns::ofHeader(row, origin);
    std::ranges::copy(columns->warnings(), std::back_inserter(warnings));
  }

  /// Whether the row is a header that starts a new section. An unfilled
  /// template such as "fc, M, N, K" is not one, and is refused as a layer.
  bool isFurtherHeader(const CsvRow &row) const {
    return row.cells == columns->header().cells ||
           (namesSizes(row) && !isComment(row.cells[0]) &&
            LayerColumns::isHeading(row.cells[0]));
  }

  /// Before any header, a row is a title, a layer, or a header whose words we
  /// do not know.
  void readOpeningRow(const CsvRow &row, bool headerFollows) {
    if (countFilled(row) < 4)
      return;
    if (!hasNumbers(row)) {
      if (!headerFollows)
        readHeader(row);
    } else if (!isComment(row.cells[0]) &&
               (!headerFollows ||
                std::ranges::all_of(std::span(row.cells).subspan(1, 3),
                                    isNumber))) {
      columns = LayerColumns::ofFirstLayer(row);
      readRow(row);
    }
  }

  void readRow(const CsvRow &row) {
    LayerRow reader(row, *columns, table.separator, origin);
    if (isComment(row.cells[0]) || reader.mainCells().empty() ||
        (countFilled(row) == 1 && !row.cells[0].empty() &&
         !isNumber(row.cells[0])) ||
        isTotal(reader, row.line))
      return;
    if (layers.size() == maxLayers)
      throw badInput("{}:{}: a table may have at most {} layers", origin,
                     row.line, maxLayers);
    std::string stem = reader.name().empty() ? fmt::format("row{}", row.line)
                                             : printable(reader.name());
    std::string name = stem;
    while (!names.insert(name).second)
      name = fmt::format("{}#{}", stem, ++repeats[stem] + 1);
    layers.push_back({name, row.line, reader.work()});
    if (reader.guessesStride() && !std::exchange(hasGuessedStride, true))
      warnings.push_back(
          fmt::format("{}:{}: column 9 has no heading, and is read as the "
                      "stride along the width, as in SCALE-Sim",
                      origin, row.line));
    for (auto [column, cell] : reader.mainCells())
      for (Sums *sums : {&ofTable, &ofSection})
        (*sums)[column] += reader.sizeAt(column);
  }

  /// Whether the row holds the sums of all layers so far, or of those since the
  /// last total, and has a total's name. Throws if only one of the two leaves
  /// it in doubt.
  bool isTotal(const LayerRow &reader, size_t line) {
    constexpr std::string_view totals[] = {
        "total",  "totals", "subtotal", "grandtotal", "overall",    "average",
        "totale", "somme",  "summe",    "gesamt",     "gesamtsumme"};
    std::string word = plainWord(reader.name());
    bool isSurelyNoLayer = std::ranges::count(totals, word) > 0;
    auto holds = [&](Sums &sums) {
      return std::ranges::all_of(reader.mainCells(), [&](const auto &cell) {
        return reader.sizeAt(cell.first) == sums[cell.first];
      });
    };
    if (!isSurelyNoLayer && word != "sum" && !word.starts_with("total") &&
        !word.ends_with("total") && !word.empty())
      return false;
    // A single layer needs no total, so a second row named "sum" is a layer.
    if (word == "sum" && layers.size() < 2)
      return false;
    bool holdsSums = holds(ofTable) || holds(ofSection);
    if (holdsSums && !word.empty()) {
      ofSection.clear();
      return true;
    }
    if (isSurelyNoLayer)
      throw badInput("{}:{}: '{}' is named like a total, but does not hold the "
                     "sums of the rows above; rename it if it is a layer, and "
                     "else start it with '#'",
                     origin, line, printable(reader.name()));
    if (holdsSums && layers.size() > 1 && line == table.rows.back().line &&
        columns->find(Column::Name))
      throw badInput(
          "{}:{}: the row has no name, and holds the sums of the rows above; "
          "name it if it is a layer, and else name it 'Total'",
          origin, line);
    return false;
  }

  using Sums = std::map<size_t, int64_t>;

  CsvTable table;
  std::string_view origin;
  std::optional<LayerColumns> columns;
  std::vector<Layer> layers;
  std::set<std::string> names;
  std::map<std::string, int> repeats;
  Sums ofTable, ofSection;
  std::vector<std::string> warnings;
  bool hasGuessedStride = false;
};

} // namespace

std::vector<Layer> readLayerTable(std::string_view text,
                                  std::string_view origin) {
  return TableReader(readCsv(text, origin), origin).read();
}

} // namespace tpusim

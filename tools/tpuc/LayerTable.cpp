#include "tools/tpuc/LayerTable.h"

#include "runtime/report/Text.h"
#include "sim/arch/Errors.h"
#include "tools/tpuc/Csv.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <set>

namespace tpusim {
namespace {

using Shape = std::vector<int64_t>;

constexpr size_t maxLayers = 20'000;
constexpr int64_t maxExtent = 1 << 30;
constexpr std::string_view gemmColumns[] = {"name", "M", "N", "K"};
constexpr std::string_view convolutionColumns[] = {
    "name",         "input height", "input width", "filter height",
    "filter width", "channels",     "filters",     "stride"};

std::optional<double> numberIn(std::string_view cell) {
  double value = 0;
  auto [end, error] = std::from_chars(cell.begin(), cell.end(), value);
  return error == std::errc() && end == cell.end() ? std::optional(value)
                                                   : std::nullopt;
}

std::string lowered(std::string text) {
  for (char &c : text)
    c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

/// In MLIR's syntax, without the quotes.
std::string escaped(std::string_view text) {
  std::string spelled;
  for (unsigned char c : text)
    spelled += fmt::format("\\{:02X}", c);
  return spelled;
}

std::string typeOf(const Shape &shape) {
  return fmt::format("tensor<{}xbf16>", fmt::join(shape, "x"));
}

class TableReader {
public:
  explicit TableReader(std::string_view origin) : origin(origin) {}

  LayerTable read(const std::vector<CsvRow> &rows) {
    for (const CsvRow &next : rows) {
      row = &next;
      bool hasSizes = std::ranges::any_of(
          std::span(next.cells).subspan(1),
          [](const std::string &cell) { return numberIn(cell).has_value(); });
      auto filled = std::ranges::count_if(
          next.cells, [](const std::string &cell) { return !cell.empty(); });
      if (columns.empty() && filled >= 4)
        chooseColumns(hasSizes);
      else if (!columns.empty() && filled > 1 && next.cells != header &&
               !next.cells[0].starts_with('#'))
        addLayer();
      else if (hasSizes && filled >= 4)
        spdlog::warn("{}:{}: the row is taken for a comment", origin,
                     next.line);
    }
    if (types.empty())
      throw badInput("{}: there is no layer; a row is '{}', or '{}'", origin,
                     fmt::join(gemmColumns, ", "),
                     fmt::join(convolutionColumns, ", "));
    std::vector<std::string> results;
    for (size_t i = 0; i < types.size(); ++i)
      results.push_back(fmt::format("%y{}", i));
    return {fmt::format(
                "func.func @main({0}) -> ({1}) {{\n{2}  return {3} : {1}\n}}\n",
                fmt::join(arguments, ", "), fmt::join(types, ", "), body,
                fmt::join(results, ", ")),
            mostBytes};
  }

private:
  /// From the header, or from the first layer if there is none.
  void chooseColumns(bool isLayer) {
    const std::vector<std::string> &cells = row->cells;
    bool namesGemm = lowered(cells[1] + cells[2] + cells[3]) == "mnk";
    size_t count =
        std::ranges::find(cells.begin() + 1, cells.end(), "") - cells.begin();
    columns = namesGemm || count < 7
                  ? std::span<const std::string_view>(gemmColumns)
                  : convolutionColumns;
    if (isLayer)
      return addLayer();
    header = cells;
    for (size_t i = columns.size(); i < cells.size(); ++i)
      if (lowered(cells[i]).starts_with("batch"))
        batchColumn = i;
  }

  Error badCell(size_t column, std::string_view cause) const {
    return badInput("{}:{}: column {} ({}) of '{}' {}", origin, row->line,
                    column + 1,
                    column < columns.size() ? columns[column]
                    : column == batchColumn ? "batch"
                                            : "sparsity",
                    printable(row->cells[0]), cause);
  }

  std::string cellAt(size_t column) const {
    return column < row->cells.size() ? row->cells[column] : "";
  }

  int64_t sizeAt(size_t column) const {
    std::string cell = cellAt(column);
    double size = numberIn(cell).value_or(0);
    if (!(size >= 1 && size <= maxExtent) ||
        size != static_cast<double>(static_cast<int64_t>(size)))
      throw badCell(
          column,
          fmt::format("is {}, but must be a whole number from 1 to {}",
                      cell.empty() ? "empty" : "'" + printable(cell) + "'",
                      maxExtent));
    return static_cast<int64_t>(size);
  }

  void refuseSparsity() const {
    for (size_t column = columns.size(); column < row->cells.size(); ++column) {
      std::string_view cell = row->cells[column];
      size_t colon = std::min(cell.find(':'), cell.size());
      std::optional<double> kept = numberIn(cell.substr(0, colon));
      std::optional<double> all =
          numberIn(cell.substr(std::min(colon + 1, cell.size())));
      if (kept && all && kept != all)
        throw badCell(
            column,
            fmt::format("asks for {} sparsity, which the MXU lacks", cell));
    }
  }

  void addLayer() {
    if (types.size() == maxLayers)
      throw badInput("{}:{}: a table may have at most {} layers", origin,
                     row->line, maxLayers);
    Shape n = {0};
    for (size_t column = 1; column < columns.size(); ++column)
      n.push_back(sizeAt(column));
    refuseSparsity();
    int64_t batch = batchColumn > 0 && !cellAt(batchColumn).empty()
                        ? sizeAt(batchColumn)
                        : 1;
    if (columns.size() == std::size(gemmColumns))
      return add("dot_general %x{0}, %w{0}, contracting_dims = [1] x [0]",
                 {batch * n[1], n[3]}, {n[3], n[2]}, {batch * n[1], n[2]});

    for (size_t column : {3, 4})
      if (n[column] > n[column - 2])
        throw badCell(column, fmt::format("is {}, more than the input's {}",
                                          n[column], n[column - 2]));
    // As in SCALE-Sim, each channel then has all the filters to itself.
    int64_t groups = row->cells[0].find("DP") == std::string::npos ? 1 : n[5];
    int64_t stride = n[7], filters = n[6] * groups;
    add("convolution(%x{0}, %w{0}) dim_numbers = [b, 0, 1, f]x[0, 1, i, "
        "o]->[b, 0, 1, f], "
        "window = {{stride = [{1}, {1}]}} {{feature_group_count = {2}, "
        "batch_group_count = 1}}",
        {batch, n[1], n[2], n[5]}, {n[3], n[4], n[5] / groups, filters},
        {batch, (n[1] - n[3]) / stride + 1, (n[2] - n[4]) / stride + 1,
         filters},
        stride, groups);
  }

  void add(std::string_view op, const Shape &x, const Shape &w, const Shape &y,
           int64_t stride = 1, int64_t groups = 1) {
    std::string stem = row->cells[0].empty() ? fmt::format("row{}", row->line)
                                             : printable(row->cells[0]);
    std::string name = stem;
    while (!names.insert(name).second)
      name = fmt::format("{}#{}", stem, ++repeats[stem] + 1);
    size_t number = types.size();
    auto located = [&](std::string_view part) {
      return fmt::format("loc(\"{}{}\"(\"{}\":{}:0))", escaped(name), part,
                         escaped(origin), row->line);
    };
    arguments.push_back(fmt::format("%x{0}: {1} {2}, %w{0}: {3} {4}", number,
                                    typeOf(x), located(".input"), typeOf(w),
                                    located(".weight")));
    types.push_back(typeOf(y));
    body += fmt::format("  %y{} = stablehlo.{} : ({}, {}) -> {} {}\n", number,
                        fmt::format(fmt::runtime(op), number, stride, groups),
                        typeOf(x), typeOf(w), typeOf(y), located("/layer"));
    double bytes = 0;
    for (const Shape *shape : {&x, &w, &y}) {
      double own = 2;
      for (int64_t extent : *shape)
        own *= static_cast<double>(extent);
      bytes += own;
    }
    mostBytes = std::max(mostBytes, bytes);
  }

  std::string_view origin;
  const CsvRow *row = nullptr;
  std::span<const std::string_view> columns;
  std::vector<std::string> header;
  size_t batchColumn = 0;
  std::set<std::string> names;
  std::map<std::string, int> repeats;
  std::vector<std::string> arguments, types;
  std::string body;
  double mostBytes = 0;
};

} // namespace

LayerTable LayerTable::read(std::string_view text, std::string_view origin) {
  return TableReader(origin).read(readCsv(text, origin));
}

} // namespace tpusim

#include "compiler/import/layers/LayerRow.h"

#include "sim/support/Errors.h"
#include "sim/support/Integers.h"
#include "sim/support/Text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <regex>

namespace tpusim {
namespace {

using enum Column;

constexpr int64_t maxExtent = 1 << 30;
/// SCALE-Sim reads the stride along the width here, with or without a heading.
constexpr size_t ninthColumn = 8;

bool matches(std::string_view text, const std::regex &pattern) {
  constexpr size_t longestWord = 64;
  return text.size() <= longestWord &&
         std::regex_match(text.begin(), text.end(), pattern);
}

std::optional<double> numberIn(std::string_view cell) {
  double value = 0;
  auto [end, error] = std::from_chars(cell.begin(), cell.end(), value);
  return error == std::errc() && end == cell.end() ? std::optional(value)
                                                   : std::nullopt;
}

} // namespace

bool isNumber(std::string_view cell) { return numberIn(cell).has_value(); }

bool isComment(std::string_view cell) {
  static const std::regex failure("#[A-Z/0]+[!?]|#N/A");
  return cell.starts_with('#') && !matches(cell, failure);
}

std::string_view LayerRow::name() const { return cellAt(columns.find(Name)); }

std::map<size_t, std::string_view> LayerRow::mainCells() const {
  std::map<size_t, std::string_view> cells;
  for (size_t column = 0; column < row.cells.size(); ++column)
    if (Column role = columns.roleOf(column);
        ((role >= M && role <= FilterWidth) || role == Channels ||
         role == Filters) &&
        !row.cells[column].empty())
      cells[column] = row.cells[column];
  return cells;
}

int64_t LayerRow::sizeAt(size_t column, int64_t least) const {
  std::string_view cell = row.cell(column);
  double size = numberIn(withoutLocale(column)).value_or(-1);
  if (!(size >= static_cast<double>(least) && size <= maxExtent) ||
      size != std::floor(size))
    throw badCell(
        column,
        fmt::format("is {}, but must be a whole number from {} to {}",
                    cell.empty() ? "empty" : "'" + printable(cell) + "'", least,
                    maxExtent));
  return static_cast<int64_t>(size);
}

Layer::Work LayerRow::work() const {
  Layer::Work work =
      columns.isConvolution() ? Layer::Work(convolution()) : product();
  for (size_t column = 0; column < row.cells.size(); ++column)
    if (!row.cells[column].empty())
      checkOtherCell(column);
  return work;
}

bool LayerRow::guessesStride() const {
  return hasUnheadedStride() && stride(0) != stride(1);
}

std::string_view LayerRow::cellAt(std::optional<size_t> column) const {
  return column ? row.cell(*column) : "";
}

Error LayerRow::badCell(size_t column, std::string_view cause) const {
  Column role = columns.roleOf(column);
  std::string heading = role < Note ? fmt::format(" ({})", nameOf(role)) : "";
  if (role == Unknown)
    heading = fmt::format(" ('{}')", printable(columns.header().cell(column)));
  return badInput("{}:{}: column {}{} of '{}' {}", origin, row.line, column + 1,
                  heading, printable(name()), cause);
}

/// Returns the cell without thousands separators, and with a decimal point.
/// Spreadsheets that separate cells with commas also group digits with commas,
/// and those that use semicolons group digits with points.
std::string LayerRow::withoutLocale(size_t column) const {
  static const std::regex grouped(
      "[1-9][0-9]{0,2}([.,' ])[0-9]{3}(\\1[0-9]{3})*");
  static const std::regex digits("[0-9]+"), torn("0[0-9]{2}");
  std::string cell(row.cell(column));
  if (separator == ',' && matches(cell, torn))
    throw badCell(column,
                  fmt::format("is '{}', as if a comma between thousands had "
                              "split a number; leave such commas out",
                              cell));
  if (!matches(cell, grouped)) {
    std::ranges::replace(cell, ',', '.');
    return cell;
  }
  char mark = cell[cell.size() - 4];
  bool isSure = std::erase(cell, mark) > 1 || mark == '\'' || mark == ' ' ||
                (mark == ',' && separator == ',');
  // A program that writes three decimals would do so for every size. So if
  // another size has no separator, this one is a thousands separator.
  if (mark == (separator == ';' ? '.' : ','))
    isSure |= !cell.ends_with("000") ||
              std::ranges::any_of(mainCells(), [&](const auto &other) {
                return matches(other.second, digits);
              });
  if (!isSure)
    throw badCell(column,
                  fmt::format("is '{}', in which '{}' may mark thousands or "
                              "decimals; write the number without it",
                              row.cell(column), mark));
  return cell;
}

int64_t LayerRow::sizeOr(std::optional<size_t> column, int64_t fallback,
                         int64_t least) const {
  return cellAt(column).empty() ? fallback : sizeAt(*column, least);
}

int64_t LayerRow::sizeOf(Column role) const {
  return sizeAt(*columns.find(role));
}

Product LayerRow::product() const {
  return {sizeOr(columns.find(Batch), 1) * sizeOf(M), sizeOf(N), sizeOf(K)};
}

/// Whether the name has "DP" as a word, as "Conv2_DP" and "convDP1" do, but
/// "SDPA" and "DPT_head" do not.
static bool hasDpAsWord(std::string_view name) {
  auto isCapital = [&](size_t at) {
    return at < name.size() && name[at] >= 'A' && name[at] <= 'Z';
  };
  for (size_t at = name.find("DP"); at != std::string_view::npos;
       at = name.find("DP", at + 1))
    if (!isCapital(at - 1) && !isCapital(at + 2))
      return true;
  return false;
}

Convolution LayerRow::convolution() const {
  Convolution result = {{axis(0), axis(1)},
                        sizeOr(columns.find(Batch), 1),
                        sizeOf(Channels),
                        sizeOf(Filters)};
  std::optional<size_t> groups = columns.find(Groups);
  bool hasDp = name().find("DP") != std::string_view::npos;
  bool isDepthwise = hasDpAsWord(name());
  if (cellAt(groups).empty()) {
    if (hasDp && !isDepthwise)
      throw badCell(columns.find(Name).value_or(0),
                    "has 'DP' within a word, which SCALE-Sim takes for "
                    "depthwise; write it as '_DP', or add a column 'Groups'");
    // As in SCALE-Sim, each channel then has all the filters to itself.
    result.groups = isDepthwise ? result.channels : 1;
    result.filters *= result.groups;
    return result;
  }
  result.groups = sizeAt(*groups);
  if (isDepthwise && result.groups != result.channels)
    throw badCell(*groups,
                  fmt::format("is {}, but 'DP' in the name asks for one "
                              "group for each of the {} channels",
                              result.groups, result.channels));
  if (result.channels % result.groups != 0 ||
      result.filters % result.groups != 0)
    throw badCell(
        *groups,
        fmt::format(
            "is {}, but must divide both the {} channels and the {} filters",
            result.groups, result.channels, result.filters));
  return result;
}

Convolution::Axis LayerRow::axis(int number) const {
  size_t filterColumn = *columns.find(Filter, number);
  Convolution::Axis axis = {sizeAt(*columns.find(Input, number)),
                            sizeAt(filterColumn), stride(number),
                            sizeOr(columns.find(Dilation, number), 1)};
  std::optional<size_t> padding = columns.find(Padding, number);
  if (std::string word = plainWord(cellAt(padding)); word == "same") {
    int64_t reach =
        (ceilDiv(axis.input, axis.stride) - 1) * axis.stride + axis.window();
    int64_t total = std::max<int64_t>(reach - axis.input, 0);
    axis.padBefore = total / 2;
    axis.padAfter = total - axis.padBefore;
  } else if (word != "valid") {
    axis.padBefore = axis.padAfter = sizeOr(padding, 0, 0);
  }
  if (axis.window() > axis.paddedInput())
    throw badCell(filterColumn,
                  fmt::format("is {}{}, more than the {}input's {}",
                              axis.filter,
                              axis.dilation > 1
                                  ? fmt::format(" and spans {}", axis.window())
                                  : "",
                              axis.paddedInput() > axis.input ? "padded " : "",
                              axis.paddedInput()));
  // A stated output size may be rounded down, or up as SCALE-Sim does. Any
  // other size shows that we have misread the row.
  int64_t roundedUp =
      ceilDiv(axis.paddedInput() - axis.window(), axis.stride) + 1;
  std::optional<size_t> output = columns.find(Output, number);
  if (int64_t stated = sizeOr(output, roundedUp);
      stated != roundedUp && stated != axis.output())
    throw badCell(*output, fmt::format("is {}, but the other columns give "
                                       "{}; is a column for padding missing?",
                                       stated, axis.output()));
  return axis;
}

bool LayerRow::hasUnheadedStride() const {
  return columns.isConvolution() && columns.roleOf(ninthColumn) == Unheaded &&
         columns.find(Stride, 0) == ninthColumn - 1 &&
         !columns.find(StrideWidth) && isNumber(row.cell(ninthColumn));
}

/// The stride along the height also serves for the width, if that has none.
int64_t LayerRow::stride(int number) const {
  std::optional<size_t> first = columns.find(Stride, 0);
  int64_t height = first ? sizeAt(*first) : 1;
  if (number == 0)
    return height;
  return hasUnheadedStride() ? sizeAt(ninthColumn)
                             : sizeOr(columns.find(Stride, 1), height);
}

/// Refuses a filled cell that gives no size, if it could change the work.
void LayerRow::checkOtherCell(size_t column) const {
  static const std::regex ratio("([0-9]+) *: *([0-9]+)"),
      dense("([0-9]+) *: *\\1|0+(\\.0*)?%?|dense|none", std::regex::icase);
  static const std::regex products(
      "gemm|matmul|fc|linear|dense|fullyconnected"),
      convolutions("conv(olution)?(2d)?");
  std::string_view cell = row.cells[column];
  Column role = columns.roleOf(column);
  if (isComment(cell))
    return;
  if (role == Sparsity || (role >= Unknown && matches(cell, ratio))) {
    if (!matches(cell, dense))
      throw badCell(column,
                    fmt::format("asks for {} sparsity, which the MXU lacks",
                                printable(cell)));
  } else if (role == Kind) {
    if (!matches(plainWord(cell), products) &&
        !(columns.isConvolution() && matches(plainWord(cell), convolutions)))
      throw badCell(
          column,
          fmt::format("is '{}', but the columns describe a plain {}",
                      printable(cell),
                      columns.isConvolution() ? "convolution" : "product"));
  } else if (role == Unknown) {
    throw badCell(column,
                  "is filled, and may change the work in a way that tpuc does "
                  "not know; if it does not, start its heading with 'Note'");
  } else if (role == Unheaded && isNumber(cell) && adjoinsTable(column) &&
             !(column == ninthColumn && hasUnheadedStride())) {
    throw badCell(
        column,
        fmt::format("is {}, but has no heading that says what it is; give it "
                    "one, such as 'Note' if it does not change the work",
                    cell));
  } else if (role == Name && isNumber(cell) &&
             !LayerColumns::isHeading(columns.header().cell(column)) &&
             LayerColumns::countSizeHeadings(columns.header()) > 0) {
    throw badInput(
        "{}:{}: column {} ('{}') holds numbers, and may change the work in a "
        "way that tpuc does not know; if they are names, head it 'Layer'",
        origin, row.line, column + 1, printable(columns.header().cell(column)));
  }
}

/// Whether a column belongs to the table. An empty column before it marks it as
/// a side calculation.
bool LayerRow::adjoinsTable(size_t column) const {
  for (size_t before = 0; before < column; ++before)
    if (columns.roleOf(before) == Unheaded && row.cells[before].empty())
      return false;
  return true;
}

} // namespace tpusim

#pragma once

#include "compiler/import/layers/Layer.h"
#include "compiler/import/layers/LayerColumns.h"
#include "tpusim/Error.h"

#include <map>

namespace tpusim {

bool isNumber(std::string_view cell);
/// Whether the cell starts with `#`, and is not what a spreadsheet shows for a
/// formula that fails, such as "#REF!".
bool isComment(std::string_view cell);

/// Reads one row of a table that stands for a layer.
class LayerRow {
public:
  LayerRow(const CsvRow &row, const LayerColumns &columns, char separator,
           std::string_view origin)
      : row(row), columns(columns), separator(separator), origin(origin) {}

  std::string_view name() const;
  /// The cells that every layer has, by column. The others may be empty.
  std::map<size_t, std::string_view> mainCells() const;
  /// Throws unless the cell holds a whole number of at least `least`.
  int64_t sizeAt(size_t column, int64_t least = 1) const;
  /// Throws if any cell is bad, or could change the work in an unknown way.
  Layer::Work work() const;
  /// Whether a ninth column without a heading gives the width another stride.
  bool guessesStride() const;

private:
  std::string_view cellAt(std::optional<size_t> column) const;
  Error badCell(size_t column, std::string_view cause) const;
  std::string withoutLocale(size_t column) const;
  int64_t sizeOr(std::optional<size_t> column, int64_t fallback,
                 int64_t least = 1) const;
  int64_t sizeOf(Column role) const;
  Product product() const;
  Convolution convolution() const;
  Convolution::Axis axis(int number) const;
  bool hasUnheadedStride() const;
  int64_t stride(int number) const;
  void checkOtherCell(size_t column) const;
  bool adjoinsTable(size_t column) const;

  const CsvRow &row;
  const LayerColumns &columns;
  char separator;
  std::string_view origin;
};

} // namespace tpusim

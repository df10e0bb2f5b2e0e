#pragma once

#include "compiler/import/layers/Csv.h"

#include <optional>

namespace tpusim {

/// What a column of a table of layers holds. A role for both axes of a
/// convolution is followed by those for its height and its width.
enum class Column {
  Name,
  M,
  N,
  K,
  Input,
  InputHeight,
  InputWidth,
  Filter,
  FilterHeight,
  FilterWidth,
  Stride,
  StrideHeight,
  StrideWidth,
  Padding,
  PaddingHeight,
  PaddingWidth,
  Dilation,
  DilationHeight,
  DilationWidth,
  Output,
  OutputHeight,
  OutputWidth,
  Channels,
  Filters,
  Groups,
  Batch,
  Kind,
  Sparsity,
  Note,    ///< It cannot change the work.
  Unknown, ///< It has a heading that says none of the above.
  Unheaded,
};

/// As messages call it, such as "filter height".
std::string_view nameOf(Column role);

/// Turns a role for both axes into the role for one. Axis 0 is the height.
inline Column alongAxis(Column both, int axis) {
  return static_cast<Column>(static_cast<int>(both) + 1 + axis);
}

/// Only lower-case letters and digits, and bytes beyond ASCII, remain.
std::string plainWord(std::string_view text);

/// The roles of a table's columns.
class LayerColumns {
public:
  /// How many of the row's cells are headings of different sizes.
  static int countSizeHeadings(const CsvRow &row);
  /// Whether it is a heading that has a role by itself.
  static bool isHeading(std::string_view cell);

  /// Finds each column's role from its heading or, failing that, from its
  /// position in SCALE-Sim's tables. Throws if a size has no column, or two.
  static LayerColumns ofHeader(const CsvRow &header, std::string_view origin);
  /// For a table without a header.
  static LayerColumns ofFirstLayer(const CsvRow &row);

  bool isConvolution() const { return convolves; }
  Column roleOf(size_t column) const {
    return column < roles.size() ? roles[column] : Column::Unheaded;
  }
  std::optional<size_t> find(Column role) const;
  /// The column for that axis alone, or else the one for both.
  std::optional<size_t> find(Column both, int axis) const;
  const CsvRow &header() const { return headings; }
  /// A warning for each column whose role was guessed from its position,
  /// although other columns have headings.
  const std::vector<std::string> &warnings() const { return guesses; }

private:
  void resolveLetters();
  void placeName();
  void placeSizesByPosition(std::string_view origin);
  void checkSizes(std::string_view origin) const;
  bool has(Column role) const;

  CsvRow headings;
  std::vector<Column> roles;
  std::vector<std::string> guesses;
  bool convolves = false;
};

} // namespace tpusim

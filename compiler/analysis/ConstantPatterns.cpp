#include "compiler/analysis/ConstantPatterns.h"

namespace tpuc {

static constexpr size_t maxBands = 3;

static Shape longDimsOf(DenseElementsAttr values) {
  ArrayRef<int64_t> shape = values.getType().getShape();
  return llvm::filter_to_vector<6>(
      llvm::seq<int64_t>(shape.size()),
      [&](int64_t dim) { return shape[dim] != 1; });
}

Fact factOfProgression(DenseElementsAttr values, ArrayRef<Linear> index) {
  Type type = values.getElementType();
  Shape dims = longDimsOf(values);
  if (dims.size() != 1 || values.empty() ||
      !(type.isInteger(32) || type.isInteger(64)))
    return {};
  auto numbers = values.getValues<APInt>();
  if (!llvm::all_of(numbers, [](const APInt &n) { return n.isSignedIntN(32); }))
    return {};
  int64_t first = numbers[0].getSExtValue();
  int64_t step = numbers[1].getSExtValue() - first, expected = first;
  for (const APInt &number : numbers)
    if (number.getSExtValue() != std::exchange(expected, expected + step))
      return {};
  return Fact::ofInteger(index[dims[0]] * step + first);
}

/// Whether each element equals the one above it and to its left.
static bool repeatsAlongDiagonals(const auto &elements, int64_t rows,
                                  int64_t columns) {
  for (int64_t row = 1; row < rows; ++row) {
    auto start = elements.begin() + row * columns;
    if (!std::equal(start + 1, start + columns, start + -columns))
      return false;
  }
  return true;
}

SmallVector<BandedMatrices::Band>
BandedMatrices::findBands(DenseElementsAttr values, int64_t rows,
                          int64_t columns) {
  SmallVector<Band> bands;
  for (int64_t diagonal = 1 - columns; diagonal < rows; ++diagonal) {
    Attribute value =
        values.getValues<Attribute>()[diagonal < 0 ? -diagonal
                                                   : diagonal * columns];
    if (bands.empty() || bands.back().value != value)
      bands.push_back({diagonal, diagonal, value});
    bands.back().most = diagonal;
    if (bands.size() > maxBands)
      return {};
  }
  Type type = values.getElementType();
  if (isa<FloatType>(type))
    values = values.bitcast(
        IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth()));
  return repeatsAlongDiagonals(values.getValues<APInt>(), rows, columns)
             ? bands
             : SmallVector<Band>();
}

Cases BandedMatrices::casesOf(DenseElementsAttr values,
                              ArrayRef<Linear> index) {
  Shape dims = longDimsOf(values);
  if (dims.size() != 2 || values.empty())
    return {};
  auto [entry, isNew] = known.try_emplace(values);
  if (isNew)
    entry->second = findBands(values, values.getType().getDimSize(dims[0]),
                              values.getType().getDimSize(dims[1]));
  Linear diagonal = index[dims[0]] - index[dims[1]];
  Cases cases;
  for (const Band &band : entry->second)
    cases.push_back({{diagonal - band.least, Linear(band.most) - diagonal},
                     Fact::of(band.value)});
  return cases;
}

} // namespace tpuc

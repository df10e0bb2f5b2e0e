#pragma once

/// Finds the formula behind a constant that NumPy built, such as an `arange` or
/// a `tril`, and that a traced program therefore holds element by element.

#include "compiler/analysis/Cases.h"

namespace tpuc {

/// The element at `index` of a vector of evenly spaced integers, or else an
/// unknown fact. Dimensions of extent 1 do not count, here and below.
Fact factOfProgression(DenseElementsAttr values, ArrayRef<Linear> index);

/// Recognizes matrices that consist of a few bands of equal elements. That
/// takes a pass over all elements, so the answers are kept.
class BandedMatrices {
public:
  /// Returns no cases for any other constant.
  Cases casesOf(DenseElementsAttr values, ArrayRef<Linear> index);

private:
  /// The elements whose row less their column is from `least` to `most`.
  struct Band {
    int64_t least, most;
    Attribute value;
  };

  static SmallVector<Band> findBands(DenseElementsAttr values, int64_t rows,
                                     int64_t columns);

  DenseMap<Attribute, SmallVector<Band>> known;
};

} // namespace tpuc

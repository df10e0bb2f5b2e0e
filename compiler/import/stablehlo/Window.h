#pragma once

#include "compiler/import/stablehlo/StablehloLowering.h"

namespace tpuc {

/// How a window slides along each of some dimensions.
struct Window {
  Shape strides, dilations;
  StablehloLowering::Padding padding;

  static std::optional<Window> of(size_t rank, DenseI64ArrayAttr strides,
                                  DenseI64ArrayAttr dilations,
                                  DenseI64ArrayAttr baseDilations,
                                  DenseIntElementsAttr edges) {
    auto orOnes = [&](DenseI64ArrayAttr list) {
      return list && !list.empty() ? Shape(list.asArrayRef()) : Shape(rank, 1);
    };
    Window window = {orOnes(strides),
                     orOnes(dilations),
                     {Shape(rank), Shape(rank), orOnes(baseDilations)}};
    for (const Shape &list :
         {window.strides, window.dilations, window.padding.interior})
      if (list.size() != rank || llvm::any_of(list, [](int64_t factor) {
            return factor < 1 || factor > UINT16_MAX;
          }))
        return std::nullopt;
    for (int64_t &dilation : window.padding.interior)
      --dilation;
    if (!edges || edges.empty())
      return window;
    if (static_cast<size_t>(edges.size()) != 2 * rank)
      return std::nullopt;
    for (auto [i, edge] : llvm::enumerate(edges.getValues<int64_t>()))
      (i % 2 == 0 ? window.padding.low : window.padding.high)[i / 2] = edge;
    return window;
  }

  int64_t positions(size_t dim, int64_t paddedExtent, int64_t size) const {
    int64_t span = size == 0 ? 0 : (size - 1) * dilations[dim] + 1;
    return paddedExtent < std::max<int64_t>(span, 1)
               ? 0
               : (paddedExtent - span) / strides[dim] + 1;
  }

  AffineExpr index(size_t dim, AffineExpr position, AffineExpr tap) const {
    return position * strides[dim] + tap * dilations[dim];
  }
};

/// Consecutive phases along one dimension that read the same inputs, and so
/// can share one product. A dimension without dilation has a single phase.
struct Phases {
  int64_t first = 0, count = 1;
  /// How many outputs each has, and with how many taps.
  int64_t outputs = 0, taps = 0;
  /// The first phase's taps start here, and each later phase's one earlier.
  int64_t firstTap = 0, tapStep = 1;
  int64_t stride = 1, dilation = 1;
  /// The padding of the input.
  int64_t low = 0, high = 0, interior = 0;
};

} // namespace tpuc

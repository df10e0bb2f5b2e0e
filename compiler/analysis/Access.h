#pragma once

#include "compiler/analysis/StridedLayout.h"

namespace tpuc {

/// `constant + sum(coefficients[i] * index of iteration dimension i)`
struct LinearIndex {
  int64_t constant = 0;
  Shape coefficients;

  static std::optional<LinearIndex> of(AffineExpr index, size_t dimCount);
};

/// One dimension of the data that a generic reads or writes. The index along it
/// is `start` plus, for each term, the coefficient times the index along that
/// iteration dimension. An index from 0 to `size` - 1 is an element, and any
/// other is padding. The input row of a convolution with stride 2 and padding 1
/// is `-1 + 2 * outputRow + filterRow`, an axis with two terms.
struct Axis {
  struct Term {
    int64_t iterDim;
    /// Positive, except in a block that `loadWithGaps` has changed.
    int64_t coefficient;
    bool operator==(const Term &) const = default;
  };

  int64_t stride = 0;
  int64_t size = 0;
  int64_t start = 0;
  SmallVector<Term, 2> terms;
  /// Whether it is one whole iteration dimension and no more. Otherwise it is a
  /// window.
  bool plain = true;
  /// How many more elements a block holds after those that the terms reach.
  int64_t halo = 0;

  int64_t iterDim() const { return terms.front().iterDim; }
  /// How many elements a block covers along this axis, given the block sizes of
  /// the iteration dimensions.
  int64_t span(ArrayRef<int64_t> blocks) const;
  /// How many of those lie before the one that the block's first indices reach.
  int64_t reachBack(ArrayRef<int64_t> blocks) const;
  bool operator==(const Axis &) const = default;
};

/// How a generic's iteration dimensions reach the elements of a whole tensor,
/// through views and padding. Dimensions of extent 1 and broadcast
/// dimensions have no axis.
struct Access {
  Value base;
  int64_t offset = 0;
  SmallVector<Axis, 4> axes; ///< The largest stride first.
  TypedAttr padding;

  /// Fails if the operand's map is not linear.
  static std::optional<Access> of(OpOperand &operand);
  static std::optional<Access> of(const View &view, AffineMap map,
                                  ArrayRef<int64_t> extents,
                                  tensor::PadOp pad = {});

  bool isPlain() const;
  bool uses(int64_t iterDim) const;
  /// The one axis that runs along `iterDim`, or null if there is none, there
  /// are several, or it is a window.
  const Axis *plainAxisOf(int64_t iterDim) const;
  /// The layout over all iteration dimensions. Padding is ignored.
  StridedLayout layoutOver(ArrayRef<int64_t> extents) const;
  void sortAxes();

  bool operator==(const Access &) const = default;
};

/// The view that a generic amounts to, if it only rearranges one operand.
Value createViewForCopy(OpBuilder &builder, linalg::GenericOp generic);

/// For fusing an elementwise `producer` into a reader. `read` says which
/// element of the producer's result the reader takes at each of its own
/// indices, and `overDims` which element of some tensor the producer takes at
/// each of its. Returns which element of that tensor the reader needs, if
/// strides can express it.
std::optional<StridedLayout> layoutThroughResult(const StridedLayout &read,
                                                 linalg::GenericOp producer,
                                                 StridedLayout overDims);
/// The same for one of the generic's inputs.
std::optional<View> viewThroughResult(const StridedLayout &read,
                                      OpOperand &input);

bool isUsed(linalg::GenericOp generic, OpOperand &operand);
SmallVector<OpOperand *> usedInputsOf(linalg::GenericOp generic);
/// How many ops the generic's body has, without counting constants.
int64_t countOps(linalg::GenericOp generic);
bool onlyWidens(linalg::GenericOp generic);
/// Whether it is regular, and has one result, whose initial value is unused.
bool isElementwise(linalg::GenericOp generic);

/// Whether the generic can be cut into blocks: its maps are linear, its results
/// all run along the same iteration dimensions, and its body indexes no tensor.
bool isRegular(linalg::GenericOp generic);
bool hasRegularResults(linalg::LinalgOp op);

} // namespace tpuc

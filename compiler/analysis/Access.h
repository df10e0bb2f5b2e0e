#pragma once

#include "compiler/analysis/StridedLayout.h"

namespace tpuc {

/// `constant + sum(coefficients[i] * index of iteration dimension i)`
struct LinearIndex {
  int64_t constant = 0;
  Shape coefficients;

  static std::optional<LinearIndex> of(AffineExpr index, size_t dimCount);
};

/// One dimension of the data that a generic reads or writes.
/// Its index is `start + sum(coefficient * iterDim)`; from 0 to `size` - 1 that
/// is an element, and elsewhere padding.
struct Axis {
  struct Term {
    int64_t iterDim;
    int64_t coefficient; ///< Positive.
    bool operator==(const Term &) const = default;
  };

  int64_t stride = 0;
  int64_t size = 0;
  int64_t start = 0;
  SmallVector<Term, 2> terms;
  /// Whether it is one whole iteration dimension and no more. Otherwise it is a
  /// window.
  bool plain = true;

  int64_t iterDim() const { return terms.front().iterDim; }
  /// How far the index reaches when each iteration dimension runs for its
  /// block.
  int64_t span(ArrayRef<int64_t> blocks) const;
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
  /// The dimension's axis, if it is plain and the iteration dimension is in no
  /// other.
  const Axis *plainAxisOf(int64_t iterDim) const;
  /// The layout over all iteration dimensions. Padding is ignored.
  StridedLayout layoutOver(ArrayRef<int64_t> extents) const;
  void sortAxes();

  bool operator==(const Access &) const = default;
};

/// The view that a generic amounts to, if it only rearranges one operand.
Value createViewForCopy(OpBuilder &builder, linalg::GenericOp generic);

/// `read` addresses the one result of an elementwise generic, and `overDims`
/// something along that generic's iteration dimensions. Returns the layout in
/// which the reader would find that, if strides can express it.
std::optional<StridedLayout> layoutThroughResult(const StridedLayout &read,
                                                 linalg::GenericOp producer,
                                                 StridedLayout overDims);
/// The same for one of the generic's inputs.
std::optional<View> viewThroughResult(const StridedLayout &read,
                                      OpOperand &input);

bool isUsed(linalg::GenericOp generic, OpOperand &operand);
SmallVector<OpOperand *> usedInputsOf(linalg::GenericOp generic);
/// Constants aside.
int64_t countOps(linalg::GenericOp generic);
bool onlyWidens(linalg::GenericOp generic);
/// Whether it is regular, and has one result, whose initial value is unused.
bool isElementwise(linalg::GenericOp generic);

/// Whether the generic can be cut into blocks: its maps are linear, its results
/// all run along the same iteration dimensions, and its body indexes no tensor.
bool isRegular(linalg::GenericOp generic);
bool hasRegularResults(linalg::LinalgOp op);

} // namespace tpuc

#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Builds a linalg.generic from its iteration dimensions' extents, whatever its
/// operands say about them.
class GenericBuilder {
public:
  /// Gets the elements of the inputs and of the outputs; returns those to
  /// yield.
  using Body = function_ref<SmallVector<Value>(OpBuilder &, ValueRange inputs,
                                               ValueRange outputs)>;

  GenericBuilder(OpBuilder &builder, Location location,
                 ArrayRef<int64_t> extents)
      : builder(builder), location(location), extents(extents) {}

  AffineMap mapOf(ArrayRef<AffineExpr> indices) const;
  AffineMap mapOfDims(ArrayRef<int64_t> iterDims) const;
  AffineMap firstDims(size_t count) const;
  AffineMap identity() const { return firstDims(extents.size()); }

  /// Returns the input's position. Equal inputs share one.
  size_t addInput(Value tensor, AffineMap map);
  /// Iteration dimensions that no output has are reductions.
  void addOutput(Value init, AffineMap map);
  /// Adds an output whose initial value is never read.
  void addFreshOutput(Type element, AffineMap map);

  size_t inputCount() const { return inputs.size(); }
  linalg::GenericOp build(Body body);

private:
  OpBuilder &builder;
  Location location;
  Shape extents;
  SmallVector<Value> inputs, outputs;
  SmallVector<AffineMap> inputMaps, outputMaps;
};

/// Whether some map has each iteration dimension as a plain index, which linalg
/// needs in order to know the dimension's extent.
bool coversDims(ArrayRef<AffineMap> maps, size_t dimCount);

/// Clones a linalg op's body at the builder, with `arguments` for its elements
/// and `indexOf(iterDim)` for linalg.index. Returns what it yields.
SmallVector<Value> cloneBody(OpBuilder &builder, linalg::LinalgOp op,
                             ValueRange arguments,
                             function_ref<Value(unsigned)> indexOf = nullptr);

/// Carries over a contraction's attributes `kernel.matrix` and `tpu.passes`.
void copyMarks(Operation *from, Operation *to);

/// Replaces an op, and erases what only it used.
void replaceOp(Operation *op, ValueRange results);

Value createEmpty(OpBuilder &builder, Location location,
                  ArrayRef<int64_t> shape, Type element);

/// The slice of length 1 that starts at `index` along `dim`.
Value createSliceAt(OpBuilder &builder, Location location, Value tensor,
                    size_t dim, Value index);

/// The constant stands inside the op, where CSE cannot share it with a body.
Value createPad(OpBuilder &builder, Location location, Value tensor,
                ArrayRef<int64_t> low, ArrayRef<int64_t> high,
                TypedAttr constant);

/// A generic that yields a constant.
Value createSplat(OpBuilder &builder, Location location,
                  ArrayRef<int64_t> shape, TypedAttr constant);
/// The constant that fills `tensor`, looking through views; or null.
TypedAttr findSplat(Value tensor);

/// A generic that applies `function` to the elements of equal-shaped tensors.
Value createMap(OpBuilder &builder, Location location, ArrayRef<int64_t> shape,
                Type element, ValueRange tensors,
                function_ref<Value(OpBuilder &, ValueRange)> function);
Value createCopy(OpBuilder &builder, Location location, Value tensor);

/// Stacks tensors of one shape along a new dimension `dim`, as one generic that
/// selects among them. Unlike updates of a destination, it writes whole rows
/// however short the pieces are, and fuses with what is around it.
Value createStack(OpBuilder &builder, Location location, ValueRange pieces,
                  size_t dim);

} // namespace tpuc

#pragma once

#include "compiler/builders/GenericBuilder.h"
#include "compiler/import/stablehlo/StablehloElements.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc {

/// Lowers one StableHLO op to linalg and tensor ops placed before it. Each
/// `lower` checks the op's attributes against its shapes, and returns its
/// results on signless integers, or reports why not.
class StablehloLowering {
public:
  using Results = FailureOr<SmallVector<Value>>;

  /// `lowered` maps the op's operands to their signless replacements.
  /// `openSize` stands for a dynamic dimension that no operand settles.
  StablehloLowering(Operation *op, const IRMapping &lowered, Location location,
                    int64_t openSize)
      : op(op), lowered(lowered), builder(op), location(location),
        openSize(openSize) {}

  Results lowerElementwise();
  Results lower(stablehlo::ConstantOp constant);
  Results lower(stablehlo::IotaOp iota);
  Results lower(stablehlo::BroadcastInDimOp broadcast);
  Results lower(stablehlo::ReshapeOp reshape);
  Results lower(stablehlo::TransposeOp transpose);
  Results lower(stablehlo::ReverseOp reverse);
  Results lower(stablehlo::SliceOp slice);
  Results lower(stablehlo::ConcatenateOp concatenate);
  Results lower(stablehlo::PadOp pad);
  Results lower(stablehlo::DynamicSliceOp slice);
  Results lower(stablehlo::DynamicUpdateSliceOp update);
  Results lower(stablehlo::GatherOp gather);
  Results lower(stablehlo::ScatterOp scatter);
  Results lower(stablehlo::BitcastConvertOp bitcast);
  Results lower(stablehlo::MapOp map);

  Results lower(stablehlo::DotGeneralOp dot);
  Results lower(stablehlo::EinsumOp einsum);
  Results lower(stablehlo::ConvolutionOp convolution);
  Results lower(stablehlo::ReduceOp reduce);
  Results lower(stablehlo::ReduceWindowOp reduce);
  Results lower(stablehlo::SelectAndScatterOp scatter);
  Results lower(stablehlo::SortOp sort);
  Results lower(chlo::TopKOp top);
  Results lower(stablehlo::CholeskyOp cholesky);
  Results lower(stablehlo::TriangularSolveOp solve);
  Results lower(stablehlo::RngBitGeneratorOp generator);

  /// The custom calls behind `jnp.linalg`, by their targets.
  using Method = Results (StablehloLowering::*)();
  static const std::map<StringRef, Method> &factorizations();

  /// Negative edges cut.
  struct Padding {
    Shape low, high, interior;
  };

private:
  Value operand(Value original) const {
    return lowered.lookupOrDefault(original);
  }
  ArrayRef<int64_t> resultShape() const { return shapeOf(op->getResult(0)); }
  Type resultElement() const {
    return signlessOf(getElementTypeOrSelf(op->getResult(0)));
  }
  static Results one(Value result) { return SmallVector<Value>{result}; }

  /// Gives the result this shape, if its declared one allows that.
  LogicalResult settle(ArrayRef<int64_t> shape) const;
  /// For a shape with dynamic dimensions.
  LogicalResult settleOpen(Shape shape) const;
  Results computeBody(OpBuilder &inner, Region &body, ValueRange arguments,
                      TypeRange results = {}) const {
    return computeRegion(inner, body, lowered, arguments, results);
  }

  /// Reports that `what` does not fit the op's shapes.
  LogicalResult invalid(StringRef what) const {
    return op->emitOpError("has an invalid ") << what;
  }
  /// Whether `dims` are different dimensions of a tensor of `rank`.
  static bool areDimensions(ArrayRef<int64_t> dims, size_t rank);

  Value copyThrough(Value tensor, ArrayRef<int64_t> shape,
                    ArrayRef<AffineExpr> indices);
  Value reshaped(Value tensor, ArrayRef<int64_t> shape);
  Value transposed(Value tensor, ArrayRef<int64_t> permutation);
  Value reversed(Value tensor, ArrayRef<int64_t> dims);
  Value sliced(Value tensor, ArrayRef<int64_t> starts, ArrayRef<int64_t> sizes,
               ArrayRef<int64_t> strides);
  /// Null if the padding is invalid. `value` is a rank-0 tensor.
  Value padded(Value tensor, Value value, const Padding &padding);
  /// An element of the tensor `original`, as an index. If it is the `component`
  /// of an index vector, and the op has `attr::indexLimits`, it is checked.
  Value asIndex(const Scalars &scalars, Value element, Value original,
                std::optional<size_t> component = std::nullopt);
  /// `index` came from `original`, and is brought to between 0 and `most`.
  static Value clampedStart(const Scalars &scalars, Value index, Value original,
                            int64_t most);
  FailureOr<SmallVector<Value>> clampedStarts(Value tensor, ValueRange starts,
                                              ArrayRef<int64_t> sizes);

  /// Scatters that combine elements by `body`, a StableHLO region.
  Results combineInto(ValueRange dests, ValueRange slices, Value offsets,
                      ArrayRef<int64_t> strides, Region &body);
  Results combineOneByOne(ValueRange dests, ValueRange slices, Value offsets,
                          ArrayRef<int64_t> strides, Region &body);

  /// A batch of f32 matrices, from any tensor of floats; and back, to the type
  /// of the op's first result.
  Value asMatrices(Value tensor);
  Value fromMatrices(Value matrices, ArrayRef<int64_t> shape);

  /// The first operand of a factorization. Reports one that is no matrix.
  FailureOr<Value> matrixOperand();
  Results decomposeLu();
  Results decomposeQr();
  Results multiplyReflectors();
  Results diagonalize();
  /// One round of Jacobi's method, on the matrices and their vectors so far.
  SmallVector<Value> rotatePairs(Value matrices, Value vectors);

  /// Whether elements `a`, one of each tensor, come before `b`; null on
  /// failure.
  using Precedes =
      function_ref<Value(const Scalars &, ValueRange a, ValueRange b)>;
  /// Sorts stably along `dim`. The last result is where each element came from.
  Results sorted(SmallVector<Value> tensors, int64_t dim, Precedes precedes);

  Results contract(GenericBuilder &generic, AffineMap resultMap,
                   ArrayRef<int64_t> shape, std::pair<size_t, size_t> factors);
  Results reduceOver(GenericBuilder &generic, ArrayRef<size_t> inputs,
                     ValueRange inits, AffineMap resultMap,
                     ArrayRef<int64_t> shape);

  Operation *op;
  const IRMapping &lowered;
  OpBuilder builder;
  Location location;
  int64_t openSize;
};

} // namespace tpuc

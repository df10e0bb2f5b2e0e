#pragma once

#include "compiler/ir/Machine.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc {

/// Builds StableHLO on static shapes before an op, and at its location.
class StablehloBuilder {
public:
  explicit StablehloBuilder(Operation *op);

  /// `name` has no dialect if it is StableHLO's.
  Operation *create(StringRef name, ValueRange operands, TypeRange results,
                    ArrayRef<NamedAttribute> attributes = {},
                    Region *body = nullptr);
  template <typename Op, typename... Args>
  Op make(Args &&...args) {
    return Op::create(builder, location, std::forward<Args>(args)...);
  }
  /// An elementwise op whose result is like its last operand.
  Value apply(StringRef name, ValueRange operands);
  Value compare(StringRef direction, Value a, Value b);
  Value full(Type type, double number);
  Value full(Type type, std::integral auto number) {
    return full(type, static_cast<double>(number));
  }
  Value convert(Value tensor, Type element);
  Value broadcast(Value tensor, ArrayRef<int64_t> shape,
                  ArrayRef<int64_t> dims);
  Value iota(Type type, int64_t dim);
  Value sum(Value tensor, ArrayRef<int64_t> dims);
  /// The part from `start` to `limit` along `dim`.
  Value slice(Value tensor, int64_t dim, int64_t start, int64_t limit);
  Value pad(Value tensor, Value filler, int64_t dim, int64_t low, int64_t high);
  NamedAttribute list(StringRef name, ArrayRef<int64_t> values);
  NamedAttribute number(StringRef name, int64_t value);
  NamedAttribute record(StringRef name, StringRef kind,
                        ArrayRef<NamedAttribute> fields);
  NamedAttribute edges(ArrayRef<int64_t> lowsAndHighs);

  Value reshape(Value tensor, ArrayRef<int64_t> shape);
  /// Dimension `i` of the result is dimension `order[i]` of the tensor.
  Value transpose(Value tensor, ArrayRef<int64_t> order);
  /// Fills the region with one that applies `name` to two scalars.
  void buildCombiner(Region &body, StringRef name, Type element);

  static RankedTensorType typeOf(Value value) {
    return cast<RankedTensorType>(value.getType());
  }
  static Shape range(int64_t first, int64_t end) {
    return llvm::to_vector<6>(llvm::seq(first, std::max(first, end)));
  }

  OpBuilder builder;
  Location location;
};

/// Joins tensors along `dim`, at the builder's place.
Value concatenate(StablehloBuilder &at, ValueRange tensors, int64_t dim);

/// The op by which a region combines its two arguments, if that is all it does
/// and the op is add, multiply, minimum, maximum, and, or or xor. Else null.
Operation *findCombiner(Region &body);

/// The dimension numbers of a gather or a scatter, under one set of names.
struct Indexing {
  static Indexing of(Operation *op);

  /// The dimensions of the operand that no dimension of a slice runs along.
  Shape droppedDims() const {
    return llvm::to_vector_of<int64_t>(
        llvm::concat<const int64_t>(collapsedDims, batchingDims));
  }

  /// The dimensions of the gather's result, or of the scatter's updates, that
  /// run along a slice.
  ArrayRef<int64_t> windowDims;
  /// These are dimensions of the operand that is indexed.
  ArrayRef<int64_t> collapsedDims, batchingDims, indexedDims;
  ArrayRef<int64_t> indexBatchingDims;
  int64_t vectorDim = 0;
};

} // namespace tpuc

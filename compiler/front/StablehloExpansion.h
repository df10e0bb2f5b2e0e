#pragma once

#include "compiler/Machine.h"
#include "compiler/dialects/Stablehlo.h"

namespace tpuc {

/// Rewrites one op in terms of plainer StableHLO, placed before it. Its
/// operands have static shapes.
class StablehloExpansion {
public:
  /// `lowered` maps operands to linalg, from which constants are worked out.
  /// `randomOps` counts the ops that draw from a hidden state.
  StablehloExpansion(Operation *op, const IRMapping &lowered,
                     int64_t &randomOps);

  /// Whether there was anything to rewrite. If so, the op may be gone.
  FailureOr<bool> run();

  /// The targets of `stablehlo.custom_call` that it knows.
  static SmallVector<StringRef> customCalls();

private:
  using Values = SmallVector<Value>;
  using Results = FailureOr<Values>;
  using Attributes = SmallVector<NamedAttribute>;
  using Method = Results (StablehloExpansion::*)();

  Method findMethod();
  static const std::map<StringRef, Method> &customCallMethods();
  bool promoteOperands();

  // CompoundOps.cpp
  Results passThrough();
  Results zeros();
  Results alone();
  Results constant();
  Results broadcasting();
  Results prefixBroadcast();
  Results dot();
  Results raggedDot();
  Results unaryEinsum();
  Results indexSelect();
  Results batchNorm();
  Results random();

  // DynamicOps.cpp
  Results dimensionSize();
  Results cutDimension();
  Results withShape();
  Results dynamicPad();
  Results dynamicSlice();
  Results dynamicGather();
  Results dynamicConvolution();

  // CustomCalls.cpp
  Results unsupportedCall();
  Results firstOperand();
  Results chloFunction();
  Results assertShape();
  Results topK();
  Results approximateTopK();
  Results dynamicWindow();
  Results dynamicBits();

  // LongReductions.cpp
  bool isCumulative();
  Results cumulate();
  bool isLongSelection();
  Results selectInStages();

  /// `name` has no dialect if it is StableHLO's.
  Operation *create(StringRef name, ValueRange operands, TypeRange results,
                    ArrayRef<NamedAttribute> attributes = {},
                    Region *body = nullptr);
  /// The same op under another name, with the attributes that both have.
  Results recreate(StringRef name, ValueRange operands,
                   ArrayRef<NamedAttribute> added = {}, TypeRange results = {});
  /// An elementwise op whose result is like its last operand.
  Value apply(StringRef name, ValueRange operands);
  Value compare(StringRef direction, Value a, Value b);
  Value full(Type type, double number);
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

  std::optional<Shape> findIntegers(Value operand) const;
  /// Reports an operand that is not constant.
  FailureOr<Shape> integers(Value operand) const;
  /// What a shape operand holds, or else the last result's declared shape.
  FailureOr<Shape> shapeFrom(Value operand) const;
  LogicalResult invalid(StringRef what) const {
    return op->emitOpError("has an invalid ") << what;
  }
  static RankedTensorType typeOf(Value value) {
    return cast<RankedTensorType>(value.getType());
  }
  static Shape range(int64_t first, int64_t end) {
    return llvm::to_vector<6>(llvm::seq(first, std::max(first, end)));
  }

  Operation *op;
  Values x; ///< Its operands.
  const IRMapping &lowered;
  int64_t &randomOps;
  OpBuilder builder;
  Location location;
};

} // namespace tpuc

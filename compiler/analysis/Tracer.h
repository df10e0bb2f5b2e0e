#pragma once

#include "compiler/analysis/ConstantPatterns.h"

namespace tpuc {

/// An integer that only the running program knows, such as the position in a
/// cache. It is an element of `tensor`, or else the result of `op`.
struct Symbol {
  /// The analysis holds only while no symbol is further from zero than this.
  static constexpr int64_t maxMagnitude = int64_t{1} << 24;

  size_t variable = 0;
  Value tensor;
  Operation *op = nullptr;
  /// The element's row-major position in the tensor, or the op's operands.
  SmallVector<Linear, 2> arguments;
};

/// Works out the cases of a graph's elements, by following each back through
/// the ops that compute it: generics, views, paddings, updates, gathers,
/// running sums, and the stacks of loops. It stops at matrix products, whose
/// results it takes for scores. The IR must not change while it lives.
class Tracer {
public:
  /// The first variables are indices, one below each of `extents`. Constant
  /// matrices are unknown unless `matrices` is given.
  explicit Tracer(ArrayRef<int64_t> extents,
                  BandedMatrices *matrices = nullptr);

  /// Lets integers that are data become symbols, if they vary only along `dims`
  /// and their tensors are `available`.
  void allowSymbols(ArrayRef<int64_t> dims,
                    function_ref<bool(Value)> available);

  /// The cases of a value in a generic's body, at an index of its iteration
  /// space. The running value of a result is unknown.
  Cases valueIn(linalg::GenericOp generic, ArrayRef<Linear> index, Value value);
  Cases element(Value tensor, ArrayRef<Linear> index);
  /// The index that the first variables make up.
  SmallVector<Linear> ownIndex() const;

  CaseRules rules;
  /// Each comes after those that its arguments use.
  SmallVector<Symbol> symbols;

private:
  using Key = std::pair<const void *, SmallVector<Linear>>;
  /// What a tracer shares with those that it starts.
  struct Shared {
    DenseMap<Value, Fact> uniformFacts;
    int64_t steps = 0;
    int depth = 0;
  };

  Cases remember(Value value, ArrayRef<Linear> index,
                 function_ref<Cases()> compute);
  Cases computeValue(linalg::GenericOp generic, ArrayRef<Linear> index,
                     Value value);
  Cases computeElement(Value tensor, ArrayRef<Linear> index);
  Cases elementAt(Value tensor, const Linear &position);
  Fact uniformFactOf(Value tensor);
  Cases ofConstant(DenseElementsAttr values, ArrayRef<Linear> index);
  Cases ofResult(linalg::GenericOp generic, OpResult result,
                 ArrayRef<Linear> index);
  Cases ofMaximum(const Cases &terms, ArrayRef<size_t> reduced);
  Cases ofUpdate(kernel::UpdateOp update, ArrayRef<Linear> index);
  Cases ofGather(kernel::GatherOp gather, ArrayRef<Linear> index);
  Cases ofScan(kernel::ScanOp scan, ArrayRef<Linear> index);
  Cases ofBox(ArrayRef<Linear> index, ArrayRef<int64_t> shape,
              function_ref<Cases()> inside, function_ref<Cases()> outside);
  Cases orLoaded(Cases cases, Value tensor, const Linear &position);
  Cases orComputed(Cases cases, Operation *op, ArrayRef<Cases> operands);
  Cases addSymbol(Symbol symbol);
  bool isSymbol(size_t variable) const;

  std::shared_ptr<Shared> shared = std::make_shared<Shared>();
  std::map<Key, Cases> known;
  Shape extents, symbolDims;
  BandedMatrices *matrices;
  function_ref<bool(Value)> isAvailable;
};

} // namespace tpuc

/// Quantized weights are widened and scaled in every launch, by the vector
/// unit, so the form in which they are stored sets the pace of a decode step.
/// Take weights w[n, k] with a scale for each group of 32 along k:
///
///   wide[n, g, j] = float(w[n, g, j]) * scale[n, g]
///
/// The lanes run along j, and three quarters of them are empty. This pass lets
/// the load entry store w as [g, j, n] and the scales as [g, n], so that the
/// lanes run along n. The load entry also does whatever the body does to a
/// weight before it is as narrow as it gets.

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Fences.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/graph/Weights.h"
#include "compiler/ir/NumberFormats.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_PREPAREQUANTIZEDWEIGHTS
#include "compiler/ir/Passes.h.inc"

namespace {

/// The longest chain of ops that takes an element, with constants alone, to its
/// narrowest form. Nothing else uses the values on the way.
SmallVector<Operation *> findNarrowing(Value element) {
  SmallVector<Operation *> chain;
  size_t length = 0;
  int64_t narrowest = bitsIn(element.getType());
  for (Value value = element; value.hasOneUse();) {
    Operation *op = *value.user_begin();
    if (op->getNumResults() != 1 || !op->hasTrait<OpTrait::Elementwise>() ||
        !llvm::all_of(op->getOperands(), [&](Value operand) {
          return operand == value || matchPattern(operand, m_Constant());
        }))
      break;
    chain.push_back(op);
    value = op->getResult(0);
    if (bitsIn(value.getType()) <= std::min<int64_t>(narrowest, 8)) {
      narrowest = bitsIn(value.getType());
      length = chain.size();
    }
  }
  chain.resize(length);
  return chain;
}

/// A dense tensor over some dimensions of a view, in the order of `dims`. The
/// load entry computes it, and takes each element through the `narrowing`.
Value copyAtLoad(OpBuilder &builder, Location location, const View &view,
                 ArrayRef<int64_t> dims, ArrayRef<Operation *> narrowing) {
  const auto &[base, layout] = view;
  Value source = createView(
      builder, location, base,
      {layout.offset, pick(layout.shape, dims), pick(layout.strides, dims)});
  Type element = narrowing.empty() ? getElementTypeOrSelf(base)
                                   : narrowing.back()->getResult(0).getType();
  Value copy = createMap(builder, location, shapeOf(source), element, source,
                         [&](OpBuilder &inner, ValueRange x) {
                           Value value = x[0];
                           for (Operation *op : narrowing) {
                             IRMapping mapping;
                             for (Value operand : op->getOperands())
                               if (matchPattern(operand, m_Constant()))
                                 inner.clone(*operand.getDefiningOp(), mapping);
                               else
                                 mapping.map(operand, value);
                             value = inner.clone(*op, mapping)->getResult(0);
                           }
                           return value;
                         });
  copy.getDefiningOp()->setAttr(attr::atLoad, builder.getUnitAttr());
  return copy;
}

/// If an input is a weight that has only been converted, as scales and zero
/// points often are, lets the load entry convert it. A last widening among
/// floats moves into the reader instead, where it costs next to nothing.
void convertAtLoad(linalg::GenericOp reader, OpOperand &input) {
  View view = View::of(input.get());
  auto conversion = view.base.getDefiningOp<linalg::GenericOp>();
  if (!conversion || isWeight(view.base) || !isElementwise(conversion) ||
      !llvm::all_of(conversion.getBody()->without_terminator(),
                    [](Operation &op) { return isa<CastOpInterface>(op); }))
    return;
  SmallVector<OpOperand *> sources = usedInputsOf(conversion);
  if (sources.size() != 1 || !isWeight(Access::of(*sources[0])->base) ||
      isFencedBefore(sources[0]->get(), conversion) ||
      isFencedBefore(view.base, reader))
    return;

  OpBuilder builder(conversion);
  Value wide = conversion.getBody()->back().getOperand(0);
  auto widening = wide.getDefiningOp<arith::ExtFOp>();
  Type narrow = widening ? widening.getIn().getType() : wide.getType();
  GenericBuilder atLoad(builder, conversion.getLoc(),
                        conversion.getStaticLoopRanges());
  atLoad.addInput(sources[0]->get(),
                  conversion.getMatchingIndexingMap(sources[0]));
  atLoad.addFreshOutput(narrow, conversion.getIndexingMapsArray().back());
  linalg::GenericOp made =
      atLoad.build([&](OpBuilder &inner, ValueRange x, ValueRange) {
        Value value =
            cloneBody(inner, conversion,
                      SmallVector<Value>(conversion->getNumOperands(), x[0]))
                .front();
        return SmallVector<Value>{
            widening ? value.getDefiningOp()->getOperand(0) : value};
      });
  eraseDeadOps(*made.getBody());
  made->setAttr(attr::atLoad, builder.getUnitAttr());
  input.set(
      createView(builder, reader.getLoc(), made.getResult(0), view.layout));
  if (!widening)
    return;
  BlockArgument element = reader.getMatchingBlockArgument(&input);
  element.setType(narrow);
  builder.setInsertionPointToStart(reader.getBody());
  auto widened =
      arith::ExtFOp::create(builder, reader.getLoc(), wide.getType(), element);
  element.replaceAllUsesExcept(widened, widened);
}

/// Rewrites an elementwise op that computes a factor of a contraction.
class WeightPreparer {
public:
  WeightPreparer(linalg::GenericOp generic, OpOperand &factor)
      : generic(generic), factor(factor), builder(generic),
        extents(generic.getStaticLoopRanges()) {}

  void run() {
    for (OpOperand *operand : usedInputsOf(generic)) {
      Access access = *Access::of(*operand);
      if (!access.isPlain() || isFencedBefore(access.base, generic))
        return;
      inputs.push_back({operand, {access.base, access.layoutOver(extents)}});
    }
    if (llvm::none_of(inputs, [&](const Input &input) {
          return isQuantizedWeight(input);
        }))
      return;
    for (Input &input : inputs) {
      if (productOf(shapeOf(input.view.base)) < productOf(extents))
        convertAtLoad(generic, *input.operand);
      Access access = *Access::of(*input.operand);
      input.view = {access.base, access.layoutOver(extents)};
    }
    AffineMap resultMap = generic.getIndexingMapsArray().back();
    for (unsigned dim = 0; dim < resultMap.getNumResults(); ++dim)
      resultDims.push_back(resultMap.getDimPosition(dim));
    order = resultDims;
    std::ranges::stable_partition(
        order, [&](int64_t dim) { return extents[dim] == 1; });
    if (laneRun() < targetOf(generic).vector.lanes)
      moveColumnsLast();
    if (llvm::any_of(inputs,
                     [&](const Input &input) { return needsCopy(input); }))
      rebuild();
  }

private:
  struct Input {
    OpOperand *operand;
    View view; ///< Along the iteration dimensions.
  };

  SmallVector<Operation *> narrowingOf(const Input &input) {
    return findNarrowing(generic.getMatchingBlockArgument(input.operand));
  }

  bool isQuantizedWeight(const Input &input) {
    return isWeight(input.view.base) &&
           productOf(shapeOf(input.view.base)) == productOf(extents) &&
           productOf(extents) > 1 &&
           (bitsIn(input.view.base.getType()) <= 8 ||
            !narrowingOf(input).empty());
  }

  bool needsCopy(const Input &input) {
    int64_t stride = input.view.layout.strides[order.back()];
    if (!isWeight(input.view.base))
      return false;
    return (stride != 0 && stride != 1) ||
           (isQuantizedWeight(input) && !narrowingOf(input).empty());
  }

  /// How many consecutive elements of the result one loop can cover.
  int64_t laneRun() const {
    int64_t run = 1;
    for (int64_t dim : llvm::reverse(order)) {
      if (llvm::any_of(inputs, [&](const Input &input) {
            const Shape &strides = input.view.layout.strides;
            return strides[dim] != run * strides[order.back()];
          }))
        break;
      run *= extents[dim];
    }
    return run;
  }

  /// The old result, in a new one whose dimensions lie in `newOrder`.
  StridedLayout oldResultIn(ArrayRef<int64_t> newOrder) const {
    Shape strides =
        pick(StridedLayout::rowMajor(pick(extents, newOrder)).strides,
             invertPermutationVector(newOrder));
    return {0, pick(extents, resultDims), pick(strides, resultDims)};
  }

  /// Lets the lanes run along the dimension that the contraction's result ends
  /// in, if that is long enough, and only weights vary along it.
  void moveColumnsLast() {
    auto contraction = cast<linalg::GenericOp>(factor.getOwner());
    std::optional<Access> read = Access::of(factor);
    std::optional<Access> written =
        Access::of(View::of(contraction.getResult(0)),
                   contraction.getIndexingMapsArray().back(),
                   contraction.getStaticLoopRanges());
    const Axis *columns =
        read && written && !written->axes.empty()
            ? read->plainAxisOf(written->axes.back().iterDim())
            : nullptr;
    if (!columns || columns->size < targetOf(generic).vector.lanes)
      return;
    for (auto [dim, stride] :
         llvm::zip(resultDims, oldResultIn(resultDims).strides)) {
      if (stride != columns->stride || extents[dim] != columns->size)
        continue;
      Shape moved = order;
      llvm::erase(moved, dim);
      moved.push_back(dim);
      if (View::of(factor.get()).layout.over(oldResultIn(moved)) &&
          llvm::all_of(inputs, [&](const Input &input) {
            return isWeight(input.view.base) ||
                   input.view.layout.strides[dim] == 0;
          }))
        order = moved;
    }
  }

  void rebuild() {
    GenericBuilder rebuilt(builder, generic.getLoc(), extents);
    // The values of the old body that the new one gets as inputs.
    SmallVector<std::pair<Value, size_t>> given;
    for (const Input &input : inputs) {
      Value element = generic.getMatchingBlockArgument(input.operand);
      if (!needsCopy(input)) {
        given.emplace_back(
            element,
            rebuilt.addInput(input.operand->get(),
                             generic.getMatchingIndexingMap(input.operand)));
        continue;
      }
      Shape dims = llvm::filter_to_vector<6>(order, [&](int64_t dim) {
        return input.view.layout.strides[dim] != 0;
      });
      SmallVector<Operation *> narrowing = narrowingOf(input);
      given.emplace_back(
          narrowing.empty() ? element : narrowing.back()->getResult(0),
          rebuilt.addInput(copyAtLoad(builder, generic.getLoc(), input.view,
                                      dims, narrowing),
                           rebuilt.mapOfDims(dims)));
    }
    rebuilt.addFreshOutput(getElementTypeOrSelf(generic.getResult(0)),
                           rebuilt.mapOfDims(order));
    linalg::GenericOp made =
        rebuilt.build([&](OpBuilder &inner, ValueRange x, ValueRange) {
          IRMapping mapping;
          for (Operation &op : generic.getBody()->without_terminator()) {
            for (auto [value, position] : given)
              mapping.map(value, x[position]);
            inner.clone(op, mapping);
          }
          for (auto [value, position] : given)
            mapping.map(value, x[position]);
          return SmallVector<Value>{
              mapping.lookup(generic.getBody()->back().getOperand(0))};
        });
    eraseDeadOps(*made.getBody());
    Value old = createView(builder, generic.getLoc(), made.getResult(0),
                           oldResultIn(order));
    factor.set(createView(builder, generic.getLoc(), old,
                          View::of(factor.get()).layout));
  }

  linalg::GenericOp generic;
  OpOperand &factor;
  OpBuilder builder;
  Shape extents;
  SmallVector<Input> inputs;
  /// The iteration dimensions of the old result and the new, outermost first.
  Shape resultDims, order;
};

/// Does the same for a ragged product that computes its weights itself. Its
/// right operand and its modifiers run along the groups, depth and columns.
void prepareExperts(kernel::RaggedProductOp op) {
  View experts = View::of(op.getRhs());
  if (op.getWeight().empty() || !isWeight(experts.base))
    return;
  int64_t lanes = targetOf(op).vector.lanes;
  int64_t repeat = op.getRepeats() ? op.getRepeats()->front() : 1;
  bool endsInColumns =
      experts.layout.strides[2] == 1 ||
      (repeat > 1 && repeat < lanes && experts.layout.shape[2] >= lanes);
  Shape order = endsInColumns ? Shape{0, 1, 2} : Shape{0, 2, 1};

  OpBuilder builder(op);
  SmallVector<OpOperand *> operands = {&op.getRhsMutable()};
  llvm::append_range(operands,
                     llvm::make_pointer_range(op.getModifiersMutable()));
  for (auto [operand, element] :
       llvm::zip(operands, op.getWeight().getArguments())) {
    View view = View::of(operand->get());
    SmallVector<Operation *> narrowing = findNarrowing(element);
    if (!isWeight(view.base) || isFencedBefore(view.base, op) ||
        (narrowing.empty() && view.layout.strides[order.back()] <= 1))
      continue;
    Shape dims = llvm::filter_to_vector<6>(
        order, [&](int64_t dim) { return view.layout.strides[dim] != 0; });
    Value copy = copyAtLoad(builder, op.getLoc(), view, dims, narrowing);
    StridedLayout layout = {0, view.layout.shape, Shape(order.size())};
    for (auto [dim, stride] :
         llvm::zip(dims, computeSuffixProduct(shapeOf(copy))))
      layout.strides[dim] = stride;
    operand->set(createView(builder, op.getLoc(), copy, layout));
    if (narrowing.empty())
      continue;
    element.setType(getElementTypeOrSelf(copy));
    narrowing.back()->getResult(0).replaceAllUsesWith(element);
    eraseDeadOps(op.getWeight().front());
  }
}

struct PrepareQuantizedWeights
    : impl::PrepareQuantizedWeightsBase<PrepareQuantizedWeights> {
  void runOnEntry(func::FuncOp entry) override {
    for (auto generic : llvm::to_vector(entry.getOps<linalg::GenericOp>())) {
      if (generic->hasAttr(attr::atLoad) || !isElementwise(generic))
        continue;
      SmallVector<OpOperand *> uses;
      forEachUse(generic.getResult(0),
                 [&](OpOperand &use) { uses.push_back(&use); });
      if (uses.size() == 1 && uses[0]->getOwner()->hasAttr(attr::matrix) &&
          cast<linalg::GenericOp>(uses[0]->getOwner()).isDpsInput(uses[0]) &&
          View::of(uses[0]->get()).base == generic.getResult(0))
        WeightPreparer(generic, *uses[0]).run();
    }
    llvm::for_each(entry.getOps<kernel::RaggedProductOp>(), prepareExperts);
    eraseDeadOps(entry.front());
  }
};

} // namespace
} // namespace tpuc

#include "compiler/Passes.h"
#include "compiler/Scalars.h"
#include "compiler/graph/Access.h"
#include "compiler/graph/GenericBuilder.h"
#include "compiler/graph/Reductions.h"

namespace tpuc {
#define GEN_PASS_DEF_HOISTSCALES
#include "compiler/Passes.h.inc"

namespace {

Value yieldOf(linalg::GenericOp generic) {
  return generic.getBody()->getTerminator()->getOperand(0);
}

Value beforeCasts(Value value) {
  while (isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// The op that made a float from an 8-bit integer, or null.
Operation *byteConversionOf(Value value) {
  Operation *op = beforeCasts(value).getDefiningOp();
  return isa_and_nonnull<arith::SIToFPOp, arith::UIToFPOp>(op) &&
                 op->getOperand(0).getType().isInteger(8)
             ? op
             : nullptr;
}

/// An 8-bit integer, perhaps less a zero point.
bool isQuantized(Value value) {
  auto shifted = beforeCasts(value).getDefiningOp<arith::SubFOp>();
  return byteConversionOf(shifted ? shifted.getLhs() : value) != nullptr;
}

bool isExponential(linalg::GenericOp generic, Value value) {
  auto argument = dyn_cast<BlockArgument>(beforeCasts(value));
  if (!argument)
    return false;
  auto producer = View::of(generic.getMatchingOpOperand(argument)->get())
                      .base.getDefiningOp<linalg::GenericOp>();
  return producer &&
         beforeCasts(yieldOf(producer)).getDefiningOp<math::ExpOp>();
}

/// The part of a generic's body that computes one value from its inputs alone.
class Expression {
public:
  static std::optional<Expression> of(linalg::GenericOp generic, Value value) {
    Expression expression;
    expression.value = value;
    llvm::SetVector<Value> needed;
    needed.insert(value);
    for (Operation &op : llvm::reverse(*generic.getBody())) {
      if (op.getNumResults() != 1 || !needed.contains(op.getResult(0)))
        continue;
      if (isa<linalg::IndexOp>(op) || op.getNumRegions() > 0)
        return std::nullopt;
      needed.insert_range(op.getOperands());
      expression.ops.push_back(&op);
    }
    for (Value leaf : needed) {
      if (auto argument = dyn_cast<BlockArgument>(leaf))
        expression.inputs.push_back(generic.getMatchingOpOperand(argument));
      else if (leaf.getDefiningOp()->getNumResults() != 1)
        return std::nullopt;
    }
    return expression;
  }

  /// `elements` stand for `inputs`.
  Value clone(OpBuilder &builder, ValueRange elements) const {
    IRMapping mapping;
    for (auto [input, element] : llvm::zip(inputs, elements))
      mapping.map(cast<linalg::GenericOp>(input->getOwner())
                      .getMatchingBlockArgument(input),
                  element);
    for (Operation *op : llvm::reverse(ops))
      builder.clone(*op, mapping);
    return mapping.lookup(value);
  }

  SmallVector<OpOperand *> inputs;

private:
  Value value;
  SmallVector<Operation *> ops; ///< The last first.
};

/// Rewrites one factor of a contraction.
class FactorRewriter {
public:
  FactorRewriter(linalg::GenericOp contraction, OpOperand &factor,
                 linalg::GenericOp producer, const Access &access)
      : contraction(contraction), factor(factor), producer(producer),
        read(access.layoutOver(contraction.getStaticLoopRanges())),
        builder(contraction), location(contraction.getLoc()) {}

  void run() {
    Value element = yieldOf(producer);
    if (byteConversionOf(element) && !element.getType().isBF16())
      return replaceFactor(element);
    Operation *last = beforeCasts(element).getDefiningOp();
    TypedAttr start = findSplat(contraction.getOutputs()[0]);
    if (!isa_and_nonnull<arith::MulFOp, arith::DivFOp>(last) || !start ||
        !matchPattern(start, m_AnyZeroFloat()))
      return;
    Value a = last->getOperand(0), b = last->getOperand(1);
    if (isa<arith::MulFOp>(last) && !isQuantized(a))
      std::swap(a, b);
    int64_t uses = 0;
    forEachUse(producer.getResult(0), [&](OpOperand &) { ++uses; });
    // Before its division, a weight of a softmax may be beyond f16.
    bool isSoftmax = isa<arith::DivFOp>(last) && isExponential(producer, a) &&
                     uses == 1 && !element.getType().isF16();
    std::optional<Expression> scale = Expression::of(producer, b);
    if ((isQuantized(a) || isSoftmax) && scale && Expression::of(producer, a))
      hoist(a, *scale, isa<arith::DivFOp>(last));
  }

private:
  /// The input over the contraction's result, unless it varies along the sum.
  std::optional<View> viewOverResult(OpOperand &input) {
    std::optional<View> view = viewThroughResult(read, input);
    if (!view)
      return std::nullopt;
    AffineMap resultMap = contraction.getIndexingMapsArray().back();
    for (auto [loop, stride] : llvm::enumerate(view->layout.strides))
      if (stride != 0 && !resultMap.isFunctionOfDim(loop))
        return std::nullopt;
    for (Shape *list : {&view->layout.shape, &view->layout.strides})
      *list = Shape(applyPermutationMap<int64_t>(resultMap, *list));
    return view;
  }

  void hoist(Value unscaled, const Expression &scale, bool divides) {
    Value sum = contraction.getResult(0);
    SmallVector<View> views;
    for (OpOperand *input : scale.inputs) {
      std::optional<View> view = viewOverResult(*input);
      if (!view)
        return;
      views.push_back(*view);
    }
    builder.setInsertionPointAfter(contraction);
    SmallVector<Value> tensors = {sum};
    for (const View &view : views)
      tensors.push_back(createView(builder, location, view.base, view.layout));
    Type type = builder.getF32Type();
    Value scaled = createMap(builder, location, shapeOf(sum), type, tensors,
                             [&](OpBuilder &inner, ValueRange x) {
                               Scalars s(inner, location);
                               Value by = s.castFloat(
                                   scale.clone(inner, x.drop_front()), type);
                               return divides ? s.make<arith::DivFOp>(x[0], by)
                                              : s.make<arith::MulFOp>(x[0], by);
                             });
    sum.replaceAllUsesExcept(scaled, scaled.getDefiningOp());
    replaceFactor(unscaled);
  }

  /// Gives the contraction a tensor of `element` for the producer's result.
  void replaceFactor(Value element) {
    Operation *conversion = byteConversionOf(element);
    std::optional<Expression> expression = Expression::of(
        producer, conversion ? conversion->getOperand(0) : element);
    if (!expression)
      return;
    Type type =
        conversion ? builder.getBF16Type() : yieldOf(producer).getType();
    builder.setInsertionPoint(contraction);
    GenericBuilder generic(builder, producer.getLoc(),
                           producer.getStaticLoopRanges());
    auto positions =
        llvm::map_to_vector(expression->inputs, [&](OpOperand *input) {
          return generic.addInput(input->get(),
                                  producer.getMatchingIndexingMap(input));
        });
    generic.addFreshOutput(type, producer.getIndexingMapsArray().back());
    linalg::GenericOp made =
        generic.build([&](OpBuilder &inner, ValueRange inputs, ValueRange) {
          Scalars s(inner, producer.getLoc());
          Value value = expression->clone(
              inner, llvm::map_to_vector(positions,
                                         [&](size_t i) { return inputs[i]; }));
          if (!conversion)
            value = s.castFloat(value, type);
          else if (isa<arith::UIToFPOp>(conversion))
            value = s.make<arith::UIToFPOp>(type, value);
          else
            value = s.make<arith::SIToFPOp>(type, value);
          return SmallVector<Value>{value};
        });
    Value view = createViewForCopy(builder, made);
    setFactor(createView(builder, location, view ? view : made.getResult(0),
                         View::of(factor.get()).layout));
  }

  void setFactor(Value tensor) {
    factor.set(tensor);
    BlockArgument argument = contraction.getMatchingBlockArgument(&factor);
    if (argument.getType() == getElementTypeOrSelf(tensor))
      return;
    bool wasWide = argument.getType().isF32();
    argument.setType(getElementTypeOrSelf(tensor));
    if (!wasWide)
      return;
    builder.setInsertionPointToStart(contraction.getBody());
    auto wide = arith::ExtFOp::create(builder, location, builder.getF32Type(),
                                      argument);
    argument.replaceAllUsesExcept(wide, wide);
  }

  linalg::GenericOp contraction;
  OpOperand &factor;
  linalg::GenericOp producer;
  StridedLayout read;
  OpBuilder builder;
  Location location;
};

struct HoistScales : impl::HoistScalesBase<HoistScales> {
  void runOnOperation() override {
    func::FuncOp entry = entryOf(getOperation());
    if (!entry)
      return signalPassFailure();
    for (func::FuncOp graph : graphsOf(entry)) {
      for (auto generic : llvm::to_vector(graph.getOps<linalg::GenericOp>())) {
        std::optional<Contraction> contraction = Contraction::ofMarked(generic);
        if (!contraction || !isFloat(contraction->factors[0].type))
          continue;
        for (auto [operand, type] : contraction->factors) {
          std::optional<Access> access = Access::of(*operand);
          auto producer = access
                              ? access->base.getDefiningOp<linalg::GenericOp>()
                              : nullptr;
          if (producer && isElementwise(producer) &&
              !operand->get().getDefiningOp<tensor::PadOp>())
            FactorRewriter(generic, *operand, producer, *access).run();
        }
      }
      eraseDeadOps(graph.front());
    }
  }
};

} // namespace
} // namespace tpuc

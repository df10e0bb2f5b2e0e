#include "compiler/analysis/Access.h"
#include "compiler/analysis/BoundedValues.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Fences.h"
#include "compiler/analysis/Reductions.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Passes.h"
#include "sim/cost/MatrixUnitSpec.h"

namespace tpuc {
#define GEN_PASS_DEF_HOISTSCALES
#include "compiler/ir/Passes.h.inc"

namespace {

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

  /// Builds the expression, with one of `elements` in place of each of
  /// `inputs`.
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

/// A scale that has been taken off a factor, and is owed to the result.
struct MovedScale {
  Expression expression;
  /// The expression's inputs, in the shape of the result.
  SmallVector<View> views;
  bool divides;
  int headroomBits;
};

Value timesPowerOfTwo(const Scalars &s, Value value, int exponent) {
  if (exponent == 0)
    return value;
  value = s.castFloat(value, s.builder.getF32Type());
  return s.make<arith::MulFOp>(value, s.like(value, std::ldexp(1, exponent)));
}

/// Two scales are combined before they meet the sum. If one is tiny and the
/// other huge, applying them in turn could overflow.
void scaleResult(linalg::GenericOp contraction, ArrayRef<MovedScale> scales) {
  OpBuilder builder(contraction->getNextNode());
  Location location = contraction.getLoc();
  Value sum = contraction.getResult(0);
  SmallVector<Value> tensors = {sum};
  for (const MovedScale &scale : scales)
    for (const View &view : scale.views)
      tensors.push_back(createView(builder, location, view.base, view.layout));
  Type type = builder.getF32Type();
  auto body = [&](OpBuilder &inner, ValueRange x) {
    Scalars s(inner, location);
    auto apply = [&](Value value, Value by, bool divides) {
      return divides ? s.make<arith::DivFOp>(value, by)
                     : s.make<arith::MulFOp>(value, by);
    };
    ValueRange inputs = x.drop_front();
    Value total;
    int headroomBits = 0;
    for (const MovedScale &scale : scales) {
      Value by = s.castFloat(scale.expression.clone(inner, inputs), type);
      total = total ? apply(total, by, scale.divides != scales[0].divides) : by;
      inputs = inputs.drop_front(scale.views.size());
      headroomBits += scale.headroomBits;
    }
    return timesPowerOfTwo(s, apply(x[0], total, scales[0].divides),
                           headroomBits);
  };
  Value scaled =
      createMap(builder, location, shapeOf(sum), type, tensors, body);
  sum.replaceAllUsesExcept(scaled, scaled.getDefiningOp());
}

/// Moves the scale of one operand of a contraction to its result, so that `x @
/// (w * scale)` becomes `(x @ w) * scale`.
///
/// The unscaled sum could overflow where the scaled one would not. So this is
/// done only for an operand whose bound is known, and that operand is divided
/// by a power of two that keeps the sum below the other operand's largest
/// element. The result is multiplied by the same power, so no digit changes.
class FactorRewriter {
public:
  FactorRewriter(linalg::GenericOp contraction, OpOperand &factor,
                 linalg::GenericOp producer, const Access &access)
      : contraction(contraction), factor(factor), producer(producer),
        read(access.layoutOver(contraction.getStaticLoopRanges())),
        builder(contraction), location(contraction.getLoc()) {}

  /// Whether the factor is fp8, which at most a scale that can move changes.
  bool canBecomeFloat8() {
    return float8Behind(yieldOf(producer)) || findScaledFloat8();
  }

  /// Lets the MXU take a factor as the fp8 that it was widened from. Dividing
  /// fp8 would lose digits, so its scale moves only if the `otherIsBounded`.
  void feedFloat8(bool otherIsBounded) {
    Value element = yieldOf(producer);
    if (Value narrow = float8Behind(element)) {
      if (narrow != element)
        replaceFactor(narrow);
    } else if (std::optional<ScaledFloat8> scaled = findScaledFloat8()) {
      if (!otherIsBounded)
        return explain(
            contraction, "types",
            "the vector unit scales an fp8 factor before its product, "
            "because the unscaled sum could overflow");
      hoist(scaled->narrow, scaled->scale, scaled->divides, 0);
    }
  }

  void run() {
    Value element = yieldOf(producer);
    if (byteConversionOf(element) && !element.getType().isBF16())
      return replaceFactor(element);
    Operation *last = beforeCasts(element).getDefiningOp();
    if (!isMovableScaling(last))
      return;
    Value a = last->getOperand(0), b = last->getOperand(1);
    if (isa<arith::MulFOp>(last) && !isQuantized(producer, a))
      std::swap(a, b);
    int64_t uses = 0;
    forEachUse(producer.getResult(0), [&](OpOperand &) { ++uses; });
    bool isSoftmax =
        isa<arith::DivFOp>(last) && uses == 1 && isSoftmaxWeight(producer, a);
    int headroomBits = headroomBitsFor(isSoftmax ? 0 : quantizedBits);
    // f16 has so small a range that dividing it would lose digits.
    if (headroomBits > 0 && element.getType().isF16() && !byteConversionOf(a))
      return;
    std::optional<Expression> scale = Expression::of(producer, b);
    if ((isSoftmax || isQuantized(producer, a)) && scale &&
        Expression::of(producer, a))
      hoist(a, *scale, isa<arith::DivFOp>(last), headroomBits);
  }

  std::optional<MovedScale> moved;

private:
  struct ScaledFloat8 {
    Value narrow;
    Expression scale;
    bool divides;
  };

  /// Whether `op` multiplies or divides, and the sum starts at zero. A result
  /// in fp8 is rounded so coarsely that it must stay as it is.
  bool isMovableScaling(Operation *op) {
    TypedAttr start = findSplat(contraction.getOutputs()[0]);
    return isa_and_nonnull<arith::MulFOp, arith::DivFOp>(op) &&
           !op->getResult(0).getType().isFloat(8) && start &&
           matchPattern(start, m_AnyZeroFloat());
  }

  std::optional<ScaledFloat8> findScaledFloat8() {
    Operation *last = beforeCasts(yieldOf(producer)).getDefiningOp();
    if (!isMovableScaling(last))
      return std::nullopt;
    bool divides = isa<arith::DivFOp>(last);
    for (unsigned side = 0; side < (divides ? 1 : 2); ++side) {
      Value narrow = float8Behind(last->getOperand(side));
      std::optional<Expression> scale =
          Expression::of(producer, last->getOperand(1 - side));
      if (narrow && Expression::of(producer, narrow) && scale &&
          llvm::all_of(scale->inputs, [&](OpOperand *input) {
            return viewOverResult(*input).has_value();
          }))
        return ScaledFloat8{narrow, *scale, divides};
    }
    return std::nullopt;
  }

  /// The exponent of the power of two to divide by, for an operand of at most
  /// 2^`factorBits`. If the other operand is f16, an f32 sum cannot come near
  /// overflow, so the exponent is 0.
  int headroomBitsFor(int factorBits) {
    if (llvm::all_of(usedInputsOf(contraction), [&](OpOperand *input) {
          return input == &factor || getElementTypeOrSelf(input->get()).isF16();
        }))
      return 0;
    int64_t terms = productOf(contraction.getStaticLoopRanges()) /
                    productOf(shapeOf(contraction.getResult(0)));
    return factorBits + static_cast<int>(llvm::Log2_64_Ceil(terms)) + 1;
  }

  /// Views one of the producer's inputs in the shape of the contraction's
  /// result. Returns nothing if the input varies along a reduced dimension.
  std::optional<View> viewOverResult(OpOperand &input) {
    std::optional<View> view = viewThroughResult(read, input);
    if (!view)
      return std::nullopt;
    AffineMap resultMap = contraction.getIndexingMapsArray().back();
    for (auto [iterDim, stride] : llvm::enumerate(view->layout.strides))
      if (stride != 0 && !resultMap.isFunctionOfDim(iterDim))
        return std::nullopt;
    for (Shape *list : {&view->layout.shape, &view->layout.strides})
      *list = Shape(applyPermutationMap<int64_t>(resultMap, *list));
    return view;
  }

  void hoist(Value unscaled, const Expression &scale, bool divides,
             int headroomBits) {
    SmallVector<View> views;
    for (OpOperand *input : scale.inputs) {
      std::optional<View> view = viewOverResult(*input);
      if (!view)
        return;
      views.push_back(*view);
    }
    moved = {scale, views, divides, headroomBits};
    replaceFactor(unscaled, headroomBits);
  }

  /// Replaces the contraction's operand by a tensor of `element` /
  /// 2^`headroomBits`, where `element` is a value in the producer's body.
  void replaceFactor(Value element, int headroomBits = 0) {
    Operation *conversion = byteConversionOf(element);
    std::optional<Expression> expression = Expression::of(
        producer, conversion ? conversion->getOperand(0) : element);
    if (!expression)
      return;
    Type type =
        conversion ? builder.getBF16Type() : yieldOf(producer).getType();
    if (element.getType().isFloat(8))
      type = element.getType();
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
          Value value = expression->clone(inner, pick(inputs, positions));
          Type real = headroomBits > 0 ? inner.getF32Type() : type;
          if (isa_and_nonnull<arith::UIToFPOp>(conversion))
            value = s.make<arith::UIToFPOp>(real, value);
          else if (conversion)
            value = s.make<arith::SIToFPOp>(real, value);
          return SmallVector<Value>{
              s.castFloat(timesPowerOfTwo(s, value, -headroomBits), type)};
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

/// A rewriter for the factor, unless it does not come from an elementwise op.
std::unique_ptr<FactorRewriter> rewriterOf(linalg::GenericOp contraction,
                                           OpOperand &factor) {
  std::optional<Access> access = Access::of(factor);
  auto producer =
      access ? access->base.getDefiningOp<linalg::GenericOp>() : nullptr;
  if (!producer || !isElementwise(producer) ||
      factor.get().getDefiningOp<tensor::PadOp>() ||
      isFencedBefore(access->base, contraction))
    return nullptr;
  return std::make_unique<FactorRewriter>(contraction, factor, producer,
                                          *access);
}

void rewriteFactors(linalg::GenericOp generic, const Contraction &contraction) {
  std::array<std::unique_ptr<FactorRewriter>, 2> rewriters;
  std::array<bool, 2> isBounded{};
  for (auto [i, factor] : llvm::enumerate(contraction.factors)) {
    rewriters[i] = rewriterOf(generic, *factor.operand);
    isBounded[i] = factor.type == ElementType::F16 ||
                   byteSizeOf(factor.type) == 1 ||
                   (rewriters[i] && rewriters[i]->canBecomeFloat8());
  }
  bool takesFloat8 =
      tpusim::MatrixUnitSpec(targetOf(generic)).supports(ElementType::F8E4M3FN);
  SmallVector<MovedScale, 2> scales;
  for (auto [i, rewriter] : llvm::enumerate(rewriters)) {
    if (!rewriter)
      continue;
    if (takesFloat8 && rewriter->canBecomeFloat8())
      rewriter->feedFloat8(isBounded[1 - i]);
    else
      rewriter->run();
    if (rewriter->moved)
      scales.push_back(*rewriter->moved);
  }
  if (!scales.empty())
    scaleResult(generic, scales);
}

struct HoistScales : impl::HoistScalesBase<HoistScales> {
  void runOnEntry(func::FuncOp entry) override {
    for (func::FuncOp graph : graphsOf(entry)) {
      for (auto generic : llvm::to_vector(graph.getOps<linalg::GenericOp>())) {
        std::optional<Contraction> contraction = Contraction::ofMarked(generic);
        if (contraction && isFloat(contraction->factors[0].type))
          rewriteFactors(generic, *contraction);
      }
      eraseDeadOps(graph.front());
    }
  }
};

} // namespace
} // namespace tpuc

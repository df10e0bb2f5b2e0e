/// A kernel can accumulate a softmax over the keys only if all that it sums is
/// `e = exp(scores - maximum)`. Models also subtract a logarithm of the sum, or
/// a maximum that takes in a sink, or two maxima in turn. But each of those
/// weights is `e` over a divisor that has one number for each row:
///
///   exp(scores - r)          e / exp(r - maximum)
///   (e / d) / t              e / (d * t)
///   sum(e / d)               sum(e) / d
///
/// So this pass follows the divisor through the steps of the softmax, and
/// `hoist-scales` later moves it behind the product with the values.
///
/// The same form lets a finite mask skip blocks where data, such as padding,
/// may mask a whole row. That row's scores are all equal, so its `e` is 1 for
/// every key, and no block could be skipped. Here the mask selects -inf
/// instead, and a row whose maximum shows it to be *empty* gets its results
/// from the number of keys and from the sum of the values.

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Reductions.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/fusion/Liveness.h"
#include "compiler/fusion/SoftmaxSteps.h"
#include "compiler/ir/NumberFormats.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {
#define GEN_PASS_DEF_REBASESOFTMAX
#include "compiler/ir/Passes.h.inc"

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Value compare(const Scalars &s, arith::CmpFPredicate predicate, Value value,
              double constant) {
  return s.make<arith::CmpFOp>(predicate, value, s.like(value, constant));
}

/// Whether the mask lets a score through in every row, whatever the data.
bool hasNoEmptyRow(const SoftmaxSteps &softmax, BandedMatrices &matrices) {
  Value maxima = softmax.maximum->getResult(0);
  Tracer tracer(shapeOf(maxima), &matrices);
  return tracer.element(maxima, tracer.ownIndex()) ==
         CaseRules::always({Fact::Kind::Peak});
}

/// Returns the masking if its value is finite, indices alone hide a part of
/// each row, and data may hide the rest. Positions and lengths do not count as
/// data, since kernels skip by those.
std::optional<Masking> findMaskWithData(const SoftmaxSteps &softmax,
                                        BandedMatrices &matrices) {
  std::optional<Masking> masking = Masking::of(softmax.scores);
  ArrayRef<int64_t> shape = shapeOf(softmax.scores);
  if (!masking || std::isinf(masking->value) ||
      !Schedule::of(softmax.maximum).skipsMaskedBlocks ||
      shape[softmax.axis] <= spanUnitOf(targetOf(softmax.maximum)) ||
      hasNoEmptyRow(softmax, matrices))
    return std::nullopt;
  Tracer unmasked(shapeOf(masking->scores.base));
  if (!llvm::all_of(
          unmasked.element(masking->scores.base, unmasked.ownIndex()),
          [](const Case &next) { return next.fact.kind == Fact::Kind::Score; }))
    return std::nullopt;

  Tracer fixed(shape, &matrices), varying(shape, &matrices);
  auto isAvailable = [](Value) { return true; };
  varying.allowSymbols(
      otherDimensions(static_cast<int64_t>(softmax.axis), shape.size()),
      isAvailable);
  auto isCertain = std::mem_fn(&Case::isCertain);
  auto hides = [&](const Case &next) {
    return next.isCertain && isMaskValue(next.fact.real);
  };
  bool suits =
      llvm::any_of(fixed.element(softmax.scores, fixed.ownIndex()), hides) &&
      !llvm::all_of(varying.element(softmax.scores, varying.ownIndex()),
                    isCertain);
  return suits ? masking : std::nullopt;
}

/// *Rows* are tensors of the scores' shape but for an extent of 1 along their
/// axis.
class Rebaser {
public:
  Rebaser(const SoftmaxSteps &softmax, bool guardsRows)
      : softmax(softmax), guardsRows(guardsRows), builder(softmax.maximum),
        location(softmax.maximum->getLoc()), f32(builder.getF32Type()),
        shape(shapeOf(softmax.scores)), rowShape(shape) {
    rowShape[softmax.axis] = 1;
  }

  /// The mask of `withData`, if given, is replaced by one of -inf.
  void run(const std::optional<Masking> &withData) {
    start(withData);
    for (const SoftmaxSteps::Step &step : softmax.steps)
      apply(step);
  }

private:
  using Body = function_ref<Value(const Scalars &, ValueRange)>;
  using Step = SoftmaxSteps::Step;

  /// Shifted scores are known by their maximum, and by what they are where the
  /// exponent of `e` is zero. Those differ only for a row of -inf. Weights are
  /// known by their divisor.
  struct State {
    Value maximum, origin, divisor;
  };

  /// Floats reach the body as f32, and are converted to `type` after it.
  Value map(ArrayRef<int64_t> extents, Type type, ValueRange tensors,
            Body body) {
    return createMap(
        builder, location, extents, type, tensors,
        [&](OpBuilder &inner, ValueRange elements) {
          Scalars s(inner, location);
          auto asType = [&](Value value, Type to) {
            return isa<FloatType>(value.getType()) ? s.castFloat(value, to)
                                                   : value;
          };
          return asType(
              body(s, llvm::map_to_vector(
                          elements, [&](Value x) { return asType(x, f32); })),
              type);
        });
  }

  template <typename Op>
  Value combineRows(Value a, Value b) {
    return map(rowShape, f32, {a, b}, [](const Scalars &s, ValueRange x) {
      return s.make<Op>(x[0], x[1]);
    });
  }

  Value tensorOf(const View &view) {
    return createView(builder, location, view.base, view.layout);
  }

  /// The layout in which each score finds its row's element.
  StridedLayout spreadLayout() const {
    StridedLayout layout = StridedLayout::rowMajor(rowShape);
    layout.shape = shape;
    layout.strides[softmax.axis] = 0;
    return layout;
  }
  Value spread(Value rows) { return tensorOf({rows, spreadLayout()}); }

  Value rowsOf(View view) {
    view.layout.shape = rowShape;
    return tensorOf(view);
  }
  Value otherOperandOf(const Step &step) {
    return rowsOf(
        *operandBehind(View::of(step.op->getResult(0)), 1 - step.number));
  }

  Value convert(Value tensor, Type type) {
    if (getElementTypeOrSelf(tensor) == type)
      return tensor;
    return map(shapeOf(tensor), type, tensor,
               [](const Scalars &, ValueRange x) { return x[0]; });
  }

  void replaceByRows(Value result, Value rows) {
    result.replaceAllUsesWith(createReshape(
        builder, location, convert(rows, getElementTypeOrSelf(result)),
        shapeOf(result)));
  }

  /// Reduces a view along one dimension, from zero. The result is a view of the
  /// same shape, and what the view merely repeats is reduced only once.
  View reduce(const View &view, size_t axis, Type type, Body combine) {
    Shape extents = view.layout.shape;
    for (auto [dim, stride] : llvm::enumerate(view.layout.strides))
      if (stride == 0 && dim != axis)
        extents[dim] = 1;
    Shape kept = otherDimensions(static_cast<int64_t>(axis), extents.size());
    GenericBuilder generic(builder, location, extents);
    generic.addInput(
        tensorOf(
            {view.base, {view.layout.offset, extents, view.layout.strides}}),
        generic.identity());
    generic.addOutput(createSplat(builder, location, pick(extents, kept),
                                  builder.getZeroAttr(type)),
                      generic.mapOfDims(kept));
    linalg::GenericOp op = generic.build(
        [&](OpBuilder &inner, ValueRange terms, ValueRange totals) {
          return SmallVector<Value>{
              combine(Scalars(inner, location), {totals[0], terms[0]})};
        });
    extents[axis] = 1;
    StridedLayout layout = StridedLayout::rowMajor(extents);
    for (auto [extent, stride] : llvm::zip(extents, layout.strides))
      stride = extent == 1 ? 0 : stride;
    layout.shape = view.layout.shape;
    return {op.getResult(0), layout};
  }

  View sumAlong(const View &view, size_t axis) {
    return reduce(view, axis, f32, [&](const Scalars &s, ValueRange x) {
      return s.make<arith::AddFOp>(x[0], s.castFloat(x[1], f32));
    });
  }

  /// Builds the maximum, `e` and its sum.
  void start(const std::optional<Masking> &withData) {
    linalg::GenericOp reduction = softmax.maximum;
    Value scores = softmax.scores, oldMaximum = reduction.getResult(0);
    builder.setInsertionPointAfter(reduction);
    if (withData) {
      scores = maskWithInfinity(*withData);
      Value input = usedInputsOf(reduction).front()->get();
      IRMapping inputs;
      inputs.map(input, convert(scores, getElementTypeOrSelf(input)));
      reduction = cast<linalg::GenericOp>(builder.clone(*reduction, inputs));
    }
    maximum =
        createReshape(builder, location, reduction.getResult(0), rowShape);
    Value origin =
        map(rowShape, f32, maximum, [&](const Scalars &s, ValueRange x) {
          return s.make<arith::MaximumFOp>(x[0], s.like(x[0], lowestOf(f32)));
        });
    exponentials =
        map(shape, f32, {scores, spread(origin)},
            [](const Scalars &s, ValueRange x) {
              return s.make<math::ExpOp>(s.make<arith::SubFOp>(x[0], x[1]));
            });
    total = rowsOf(sumAlong(View::of(exponentials), softmax.axis));
    // An infinite score makes `e` NaN, where a finite shift would not.
    total = map(
        rowShape, f32, {total, maximum}, [](const Scalars &s, ValueRange x) {
          return s.select(compare(s, arith::CmpFPredicate::OEQ, x[1], infinity),
                          s.like(x[0], 1), x[0]);
        });
    states[softmax.scores] = {maximum, origin};
    if (!withData)
      return;
    isEmpty = findEmptyRows(withData->value);
    total = whereEmpty(static_cast<double>(shape[softmax.axis]), total);
    Value exact = whereEmpty(withData->value, maximum);
    states[softmax.scores] = {exact, exact};
    replaceByRows(oldMaximum, exact);
  }

  Value maskWithInfinity(const Masking &masking) {
    return map(shape, getElementTypeOrSelf(softmax.scores),
               {tensorOf(masking.condition), tensorOf(masking.scores)},
               [&](const Scalars &s, ValueRange x) {
                 Value hidden = s.like(x[1], -infinity);
                 if (isa<FloatType>(x[0].getType()))
                   return s.select(
                       compare(s, arith::CmpFPredicate::OEQ, x[0], 0), x[1],
                       hidden);
                 return masking.choosesIfTrue ? s.select(x[0], x[1], hidden)
                                              : s.select(x[0], hidden, x[1]);
               });
  }

  /// A kernel that accumulates raises a maximum of -inf to the lowest number.
  Value findEmptyRows(double maskValue) {
    double lowest = lowestOf(getElementTypeOrSelf(maximum));
    return map(
        rowShape, builder.getI1Type(), maximum,
        [&](const Scalars &s, ValueRange x) {
          using enum arith::CmpFPredicate;
          Value isTooLow =
              s.both(compare(s, OGT, x[0], lowest),
                     compare(s, OLE, x[0], usableMaskShare * maskValue));
          Value checked = s.make<kernel::CheckedOp>(
              s.builder.getIndexType(),
              s.make<arith::IndexCastUIOp>(s.builder.getIndexType(), isTooLow),
              1, scoresBeyondMask);
          return s.both(compare(s, OLE, x[0], lowest), s.equals(checked, 0));
        });
  }

  Value whereEmpty(double constant, Value rows) {
    return map(rowShape, f32, {isEmpty, rows},
               [&](const Scalars &s, ValueRange x) {
                 return s.select(x[0], s.like(x[1], constant), x[1]);
               });
  }

  void apply(const Step &step) {
    using enum SoftmaxSteps::Kind;
    builder.setInsertionPoint(step.op);
    location = step.op->getLoc();
    State state = states.at(step.from);
    Value result = step.op->getResult(0);
    switch (step.kind) {
    case Maximum:
      return replaceByRows(result, state.maximum);
    case Sum:
      return replaceByRows(result,
                           combineRows<arith::DivFOp>(total, state.divisor));
    case Product:
      return isEmpty ? mendEmptyRows(step, state.divisor) : void();
    case Shift:
      for (Value *rows : {&state.maximum, &state.origin})
        *rows = combineRows<arith::SubFOp>(*rows, otherOperandOf(step));
      break;
    case Exponential:
      state.divisor =
          map(rowShape, f32, state.origin, [](const Scalars &s, ValueRange x) {
            return s.make<math::ExpOp>(s.make<arith::NegFOp>(x[0]));
          });
      break;
    case Divide:
      state.divisor =
          combineRows<arith::MulFOp>(state.divisor, otherOperandOf(step));
      break;
    case Multiply:
      state.divisor =
          combineRows<arith::DivFOp>(state.divisor, otherOperandOf(step));
      break;
    case Guard:
      state.divisor = guardsRows ? guarded(step, state.divisor) : state.divisor;
      break;
    case Convert:
      break;
    }
    states[result] = state;
    if (state.divisor)
      result.replaceAllUsesWith(
          buildWeights(result, state.divisor, /*fillsEmptyRows=*/!!isEmpty));
  }

  /// They have the type of `model`.
  Value buildWeights(Value model, Value divisor, bool fillsEmptyRows) {
    SmallVector<Value> tensors = {exponentials, spread(divisor)};
    if (fillsEmptyRows)
      tensors.push_back(spread(isEmpty));
    return map(shape, getElementTypeOrSelf(model), tensors,
               [&](const Scalars &s, ValueRange x) {
                 return s.make<arith::DivFOp>(
                     fillsEmptyRows ? s.select(x[2], s.like(x[0], 1), x[0])
                                    : x[0],
                     x[1]);
               });
  }

  /// `e` is zero where a guard selects zero. So a guard matters only in a row
  /// that is masked wholly, where it keeps zero from being divided by zero.
  Value guarded(const Step &step, Value divisor) {
    if (!hasLiveKey) {
      View condition = *operandBehind(View::of(step.op->getResult(0)), 0);
      hasLiveKey = rowsOf(reduce(condition, softmax.axis, builder.getI1Type(),
                                 [&](const Scalars &s, ValueRange x) {
                                   return s.either(
                                       x[0], s.equals(x[1], step.number == 1));
                                 }));
    }
    return map(rowShape, f32, {hasLiveKey, divisor},
               [](const Scalars &s, ValueRange x) {
                 return s.select(x[0], x[1], s.like(x[1], 1));
               });
  }

  /// The product takes zeros for an empty row, which then gets the sum of the
  /// values times its one weight.
  void mendEmptyRows(const Step &step, Value divisor) {
    linalg::GenericOp product = step.op;
    auto factors = Contraction::of(product)->factors;
    OpOperand &weights = *factors[step.number].operand;
    Shape extents(product.getStaticLoopRanges());
    Shape kept = dimsOf(product.getIndexingMapsArray().back());
    auto overResult = [&](Value base, const StridedLayout &layout) {
      return tensorOf(
          {base,
           {layout.offset, pick(extents, kept), pick(layout.strides, kept)}});
    };
    StridedLayout rows =
        Access::of(weights)->layoutOver(extents).over(spreadLayout()).value();
    Access values = *Access::of(*factors[1 - step.number].operand);
    size_t axis = std::ranges::max(otherDimensions(kept, extents.size()), {},
                                   [&](int64_t dim) { return extents[dim]; });
    View sums = sumAlong({values.base, values.layoutOver(extents)}, axis);
    Value weight = map(
        rowShape, f32, {isEmpty, divisor}, [](const Scalars &s, ValueRange x) {
          return s.select(x[0], s.make<arith::DivFOp>(s.like(x[1], 1), x[1]),
                          s.like(x[1], 0));
        });
    weights.set(tensorOf(
        {buildWeights(weights.get(), divisor, /*fillsEmptyRows=*/false),
         View::of(weights.get()).layout}));

    builder.setInsertionPointAfter(product);
    Value mixed = product.getResult(0);
    Value mended = map(
        shapeOf(mixed), f32,
        {mixed, overResult(weight, rows), overResult(sums.base, sums.layout)},
        [](const Scalars &s, ValueRange x) {
          return s.select(compare(s, arith::CmpFPredicate::OEQ, x[1], 0), x[0],
                          s.make<arith::MulFOp>(x[1], x[2]));
        });
    mixed.replaceAllUsesExcept(mended, mended.getDefiningOp());
  }

  const SoftmaxSteps &softmax;
  bool guardsRows;
  OpBuilder builder;
  Location location;
  Type f32;
  Shape shape, rowShape;
  /// `exponentials` is `e`, and the others are rows.
  Value exponentials, maximum, total, isEmpty, hasLiveKey;
  DenseMap<Value, State> states;
};

struct RebaseSoftmax : impl::RebaseSoftmaxBase<RebaseSoftmax> {
  void runOnEntry(func::FuncOp entry) override {
    if (!Schedule::of(entry).fusesAttention)
      return;
    BandedMatrices matrices;
    for (func::FuncOp graph : graphsOf(entry)) {
      for (const Scores &scores : Scores::allIn(graph)) {
        std::optional<SoftmaxSteps> softmax =
            scores.escapes.empty() ? SoftmaxSteps::of(scores) : std::nullopt;
        if (!softmax ||
            !std::ranges::count(softmax->steps, SoftmaxSteps::Kind::Product,
                                &SoftmaxSteps::Step::kind))
          continue;
        // For a few queries, summing all values costs more than skipping gains.
        std::optional<Masking> withData =
            Scores::of(scores.producers.front())
                ? findMaskWithData(*softmax, matrices)
                : std::nullopt;
        if (withData || !softmax->isPlain)
          Rebaser(*softmax, !hasNoEmptyRow(*softmax, matrices)).run(withData);
      }
      eraseDeadOps(graph.front());
    }
  }
};

} // namespace
} // namespace tpuc

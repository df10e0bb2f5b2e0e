#include "compiler/fusion/SoftmaxSteps.h"

#include "compiler/analysis/Access.h"
#include "compiler/analysis/BoundedValues.h"
#include "compiler/analysis/Dimensions.h"
#include "compiler/analysis/Reductions.h"
#include "compiler/analysis/Tracer.h"
#include "compiler/builders/GenericBuilder.h"

namespace tpuc {

Operation *opBehind(const View &view) {
  auto generic = view.base.getDefiningOp<linalg::GenericOp>();
  return generic && isElementwise(generic) && countOps(generic) == 1
             ? yieldOf(generic).getDefiningOp()
             : nullptr;
}

std::optional<View> operandBehind(const View &view, unsigned number) {
  auto element = dyn_cast<BlockArgument>(opBehind(view)->getOperand(number));
  if (!element)
    return std::nullopt;
  return viewThroughResult(
      view.layout,
      *view.base.getDefiningOp<linalg::GenericOp>().getMatchingOpOperand(
          element));
}

namespace {

using Kind = SoftmaxSteps::Kind;

constexpr double minusInfinity = -std::numeric_limits<double>::infinity();
/// Adding a score below 2^75 leaves a number this low as it is, in f32.
constexpr double absorbingValue = -0x1p99;

Cases casesOfBase(const View &view) {
  Tracer tracer(shapeOf(view.base));
  return tracer.element(view.base, tracer.ownIndex());
}

std::optional<double> constantOf(const std::optional<View> &view) {
  Cases cases = view ? casesOfBase(*view) : Cases();
  if (cases.size() != 1 || cases[0].fact.kind != Fact::Kind::Real)
    return std::nullopt;
  return cases[0].fact.real;
}

template <typename... Casts>
View before(View view) {
  while (isa_and_nonnull<Casts...>(opBehind(view)))
    if (std::optional<View> source = operandBehind(view, 0))
      view = *source;
    else
      break;
  return view;
}

bool areSame(const View &a, const View &b) {
  return a.base == b.base && a.layout.offset == b.layout.offset &&
         a.layout.strides == b.layout.strides;
}

std::optional<Masking> findSelect(const View &view) {
  if (!isa_and_nonnull<arith::SelectOp>(opBehind(view)))
    return std::nullopt;
  for (unsigned side : {1, 2}) {
    std::optional<View> condition = operandBehind(view, 0),
                        chosen = operandBehind(view, side);
    std::optional<double> value = constantOf(operandBehind(view, 3 - side));
    if (condition && chosen && value && isMaskValue(*value))
      return Masking{*chosen, *condition, side == 1, *value};
  }
  return std::nullopt;
}

/// `mask` must hold nothing but zeros and one mask value.
std::optional<Masking> findAddition(const View &scores, const View &mask) {
  std::optional<double> value;
  for (const Case &next : casesOfBase(mask)) {
    if (next.fact == Fact::ofReal(0))
      continue;
    if (next.fact.kind != Fact::Kind::Real || next.fact.real > absorbingValue ||
        next.fact.real != value.value_or(next.fact.real))
      return std::nullopt;
    value = next.fact.real;
  }
  if (!value)
    return std::nullopt;
  std::optional<Masking> select = findSelect(before<arith::ExtFOp>(mask));
  if (select && constantOf(select->scores) == 0)
    return Masking{scores, select->condition, select->choosesIfTrue, *value};
  return Masking{scores, mask, false, *value};
}

/// A reduction of whole rows by one op, which starts from that op's identity.
struct RowReduction {
  Value input;
  size_t axis;
  bool isMaximum;

  static std::optional<RowReduction> of(linalg::GenericOp op) {
    std::optional<Combiner> combiner = Combiner::of(op, 0);
    if (!combiner || op.getNumReductionLoops() != 1 ||
        !isa<arith::MaximumFOp, arith::AddFOp>(combiner->operation))
      return std::nullopt;
    bool isMaximum = isa<arith::MaximumFOp>(combiner->operation);
    Value term = combiner->value;
    if (auto widened = term.getDefiningOp<arith::ExtFOp>())
      term = widened.getIn();
    auto element = dyn_cast<BlockArgument>(term);
    Shape kept = dimsOf(op.getIndexingMapsArray().back());
    if (!element || !llvm::is_sorted(kept) ||
        Fact::of(findSplat(op.getOutputs()[0])) !=
            Fact::ofReal(isMaximum ? minusInfinity : 0))
      return std::nullopt;
    OpOperand *input = op.getMatchingOpOperand(element);
    if (!op.getMatchingIndexingMap(input).isIdentity())
      return std::nullopt;
    return RowReduction{
        input->get(),
        static_cast<size_t>(otherDimensions(kept, op.getNumLoops()).front()),
        isMaximum};
  }
};

class StepFinder {
public:
  StepFinder(linalg::GenericOp maximum, const RowReduction &rows) {
    found.maximum = maximum;
    found.axis = rows.axis;
    View view = before<arith::ExtFOp>(View::of(rows.input));
    found.scores = isWhole(view) ? view.base : rows.input;
    states[found.scores] = {};
    masking = Masking::of(found.scores);
  }

  void visit(linalg::GenericOp op) {
    if (op->hasAttr(attr::matrix))
      visitProduct(op);
    else if (op.getNumReductionLoops() > 0)
      visitReduction(op);
    else if (shapeOf(op.getResult(0)) == shapeOf(found.scores))
      visitMap(op);
  }

  SoftmaxSteps found;

private:
  struct State {
    bool isShifted = false, isWeight = false, isPlain = true;
  };

  static bool isWhole(const View &view) {
    return shapeOf(view.base) == ArrayRef(view.layout.shape) &&
           view.layout.isWhole(productOf(view.layout.shape));
  }

  void visitProduct(linalg::GenericOp op) {
    std::optional<Contraction> contraction = Contraction::of(op);
    if (!contraction || !Fact::of(findSplat(op.getOutputs()[0])).isZero())
      return;
    Shape extents(op.getStaticLoopRanges());
    Shape summed = otherDimensions(dimsOf(op.getIndexingMapsArray().back()),
                                   extents.size());
    llvm::erase_if(summed, [&](int64_t dim) { return extents[dim] == 1; });
    ArrayRef<int64_t> shape = shapeOf(found.scores);
    if (summed.size() != 1 || extents[summed[0]] != shape[found.axis] ||
        !llvm::all_of(contraction->factors, [](Contraction::Factor factor) {
          return Access::of(*factor.operand)->isPlain();
        }))
      return;
    for (auto [number, factor] : llvm::enumerate(contraction->factors)) {
      Access access = *Access::of(*factor.operand);
      StridedLayout read = access.layoutOver(extents);
      StridedLayout column = {0, Shape(shape), Shape(shape.size())};
      column.strides[found.axis] = 1;
      std::optional<StridedLayout> columns = read.over(column);
      StridedLayout row = StridedLayout::rowMajor(shape);
      row.strides[found.axis] = 0;
      Shape expected(extents.size());
      expected[summed[0]] = 1;
      if (State state = states.lookup(access.base);
          state.isWeight && columns && read.over(row) &&
          columns->strides == expected &&
          read.strides[summed[0]] ==
              productOf(shape.drop_front(found.axis + 1))) {
        found.isPlain &= state.isPlain;
        found.steps.push_back(
            {Kind::Product, op, access.base, static_cast<unsigned>(number)});
        return;
      }
    }
  }

  void visitReduction(linalg::GenericOp op) {
    std::optional<RowReduction> rows = RowReduction::of(op);
    State state = rows ? states.lookup(rows->input) : State();
    if (!state.isShifted || rows->axis != found.axis ||
        rows->isMaximum == state.isWeight)
      return;
    found.isPlain &= state.isPlain;
    found.steps.push_back(
        {rows->isMaximum ? Kind::Maximum : Kind::Sum, op, rows->input});
  }

  void visitMap(linalg::GenericOp generic) {
    View result = View::of(generic.getResult(0));
    Operation *op = opBehind(result);
    for (unsigned number = 0; op && number < op->getNumOperands(); ++number) {
      std::optional<View> from = operandBehind(result, number);
      if (!from || !isWhole(*from) || !states.contains(from->base))
        continue;
      State state = states.at(from->base);
      if (std::optional<Kind> kind = kindOf(result, number, state)) {
        states[result.base] = state;
        found.steps.push_back({*kind, generic, from->base, number});
        return;
      }
    }
  }

  /// `state` is that of the operand, and becomes that of the result.
  std::optional<Kind> kindOf(const View &result, unsigned number,
                             State &state) const {
    Operation *op = opBehind(result);
    if (isa<arith::ExtFOp>(op) ||
        (isa<arith::TruncFOp>(op) && state.isShifted &&
         !op->getResult(0).getType().isFloat(8)))
      return Kind::Convert;
    if (isa<math::ExpOp>(op) && state.isShifted && !state.isWeight) {
      state.isWeight = true;
      return Kind::Exponential;
    }
    if (isa<arith::SelectOp>(op) && state.isWeight && isGuard(result, number)) {
      state.isPlain = false;
      return Kind::Guard;
    }
    std::optional<View> rows = op->getNumOperands() == 2
                                   ? operandBehind(result, 1 - number)
                                   : std::nullopt;
    if (!rows || rows->layout.strides[found.axis] != 0)
      return std::nullopt;
    if (isa<arith::SubFOp>(op) && number == 0 && !state.isWeight &&
        found.maximum->isBeforeInBlock(op->getParentOp())) {
      state.isPlain = !std::exchange(state.isShifted, true) && isMaximum(*rows);
      return Kind::Shift;
    }
    if (isa<arith::DivFOp>(op) && number == 0 && state.isWeight)
      return Kind::Divide;
    if (isa<arith::MulFOp>(op) && state.isWeight) {
      state.isPlain = false;
      return Kind::Multiply;
    }
    return std::nullopt;
  }

  bool isGuard(const View &select, unsigned number) const {
    std::optional<View> condition = operandBehind(select, 0);
    return masking && masking->value == minusInfinity && condition &&
           areSame(*condition, masking->condition) &&
           number == (masking->choosesIfTrue ? 1U : 2U) &&
           constantOf(operandBehind(select, 3 - number)) == 0;
  }

  /// Whether it is the maximum, which at most a mask value has raised.
  bool isMaximum(View rows) const {
    rows = before<arith::ExtFOp>(rows);
    if (isa_and_nonnull<arith::MaximumFOp>(opBehind(rows)))
      for (unsigned side : {0, 1})
        if (std::optional<View> other = operandBehind(rows, 1 - side);
            other && constantOf(operandBehind(rows, side)).value_or(0) <=
                         -std::numeric_limits<float>::max())
          return isMaximum(*other);
    return rows.base.getDefiningOp() == found.maximum;
  }

  DenseMap<Value, State> states;
  std::optional<Masking> masking;
};

} // namespace

std::optional<Masking> Masking::of(Value masked) {
  View view = View::of(masked);
  if (isa_and_nonnull<arith::TruncFOp>(opBehind(view)))
    view = operandBehind(view, 0).value_or(view);
  std::optional<Masking> found = findSelect(view);
  if (isa_and_nonnull<arith::AddFOp>(opBehind(view)))
    if (auto a = operandBehind(view, 0), b = operandBehind(view, 1); a && b)
      if (found = findAddition(*a, *b); !found)
        found = findAddition(*b, *a);
  if (found)
    found->value = FloatAttr::get(getElementTypeOrSelf(masked), found->value)
                       .getValueAsDouble();
  return found;
}

std::optional<SoftmaxSteps> SoftmaxSteps::of(const Scores &scores) {
  auto ops = llvm::to_vector_of<linalg::GenericOp>(
      llvm::concat<const linalg::GenericOp>(scores.producers, scores.reducers));
  llvm::sort(ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (linalg::GenericOp reducer : scores.reducers) {
    std::optional<RowReduction> rows = RowReduction::of(reducer);
    if (!rows || !rows->isMaximum)
      continue;
    StepFinder finder(reducer, *rows);
    for (linalg::GenericOp op : ops)
      finder.visit(op);
    return finder.found;
  }
  return std::nullopt;
}

} // namespace tpuc

#include "compiler/analysis/BoundedValues.h"

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Reductions.h"

namespace tpuc {
namespace {

/// Gives the elements that an input stands for, along the iteration dimensions
/// of one generic.
using ViewOfInput = function_ref<std::optional<View>(OpOperand &)>;

bool isFloat8(Value value) { return value.getType().isFloat(8); }

Value beforeWidening(Value value) {
  auto widened = value.getDefiningOp<arith::ExtFOp>();
  return widened ? widened.getIn() : value;
}

/// The input of which `value` is an element, or null.
OpOperand *inputBehind(linalg::GenericOp generic, Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  OpOperand *operand =
      argument ? generic.getMatchingOpOperand(argument) : nullptr;
  return operand && generic.isDpsInput(operand) ? operand : nullptr;
}

/// The generic with one result of which `value` is an element, or null.
linalg::GenericOp producerBehind(linalg::GenericOp generic, Value value) {
  OpOperand *input = inputBehind(generic, beforeCasts(value));
  auto producer =
      input ? View::of(input->get()).base.getDefiningOp<linalg::GenericOp>()
            : nullptr;
  return producer && producer.getNumResults() == 1 ? producer : nullptr;
}

std::optional<View> viewAlongOwnDims(OpOperand &input) {
  std::optional<Access> access = Access::of(input);
  if (!access || !access->isPlain())
    return std::nullopt;
  return View{
      access->base,
      access->layoutOver(
          cast<linalg::GenericOp>(input.getOwner()).getStaticLoopRanges())};
}

/// Says which element of `b` goes with each element of `a`, in a form that does
/// not depend on the order of the iteration dimensions.
auto pairingOf(const StridedLayout &a, const StridedLayout &b) {
  SmallVector<std::array<int64_t, 3>> steps;
  for (auto [size, first, second] : llvm::zip(a.shape, a.strides, b.strides))
    if (size > 1)
      steps.push_back({size, first, second});
  llvm::sort(steps);
  return std::tuple(a.offset, b.offset, steps);
}

/// Whether each element of `peaks` is a maximum that took in the element of
/// `scores` at the same index.
bool isMaximumOf(linalg::GenericOp reduction, const View &peaks,
                 const View &scores) {
  std::optional<Combiner> combiner = Combiner::of(reduction, 0);
  OpOperand *input =
      combiner && isa<arith::MaximumFOp>(combiner->operation)
          ? inputBehind(reduction, beforeWidening(combiner->value))
          : nullptr;
  std::optional<View> read = input ? viewAlongOwnDims(*input) : std::nullopt;
  Shape extents(reduction.getStaticLoopRanges());
  std::optional<Access> written = Access::of(
      View::of(peaks.base), reduction.getIndexingMapsArray().back(), extents);
  return read && written && read->base == scores.base &&
         pairingOf(read->layout, written->layoutOver(extents)) ==
             pairingOf(scores.layout, peaks.layout);
}

/// Follows `value` back to a maximum of `scores`, through what cannot lower it.
bool isAtLeast(linalg::GenericOp generic, Value value, ViewOfInput viewOf,
               const View &scores, int depth = 0) {
  constexpr int maxDepth = 8;
  if (depth > maxDepth)
    return false;
  value = beforeWidening(value);
  if (auto larger = value.getDefiningOp<arith::MaximumFOp>())
    return llvm::any_of(larger.getOperands(), [&](Value operand) {
      return isAtLeast(generic, operand, viewOf, scores, depth + 1);
    });
  OpOperand *input = inputBehind(generic, value);
  std::optional<View> view = input ? viewOf(*input) : std::nullopt;
  auto producer =
      view ? view->base.getDefiningOp<linalg::GenericOp>() : nullptr;
  if (!producer || producer.getNumResults() != 1)
    return false;
  if (!isElementwise(producer))
    return isMaximumOf(producer, *view, scores);
  return isAtLeast(
      producer, yieldOf(producer),
      [&](OpOperand &its) { return viewThroughResult(view->layout, its); },
      scores, depth + 1);
}

} // namespace

Value yieldOf(linalg::GenericOp generic) {
  return generic.getBody()->getTerminator()->getOperand(0);
}

Value beforeCasts(Value value) {
  while (!isFloat8(value) &&
         isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Operation *byteConversionOf(Value value) {
  Operation *op = beforeCasts(value).getDefiningOp();
  if (!isa_and_nonnull<arith::SIToFPOp, arith::UIToFPOp>(op) ||
      isFloat8(op->getResult(0)))
    return nullptr;
  Type integer = op->getOperand(0).getType();
  return integer.isInteger(8) || integer.isInteger(4) ? op : nullptr;
}

Value float8Behind(Value value) {
  value = beforeCasts(value);
  return isFloat8(value) ? value : Value();
}

bool isQuantized(linalg::GenericOp generic, Value value) {
  auto shifted = beforeCasts(value).getDefiningOp<arith::SubFOp>();
  if (!shifted)
    return byteConversionOf(value) != nullptr;
  linalg::GenericOp producer = producerBehind(generic, shifted.getRhs());
  Value zeroPoint = producer ? yieldOf(producer) : shifted.getRhs();
  FloatAttr constant;
  return byteConversionOf(shifted.getLhs()) &&
         (byteConversionOf(zeroPoint) ||
          (matchPattern(beforeCasts(zeroPoint), m_Constant(&constant)) &&
           std::abs(constant.getValueAsDouble()) <= UINT8_MAX));
}

bool isSoftmaxWeight(linalg::GenericOp generic, Value value) {
  linalg::GenericOp producer = producerBehind(generic, value);
  auto power = producer
                   ? beforeCasts(yieldOf(producer)).getDefiningOp<math::ExpOp>()
                   : nullptr;
  auto shifted =
      power ? beforeCasts(power.getOperand()).getDefiningOp<arith::SubFOp>()
            : nullptr;
  OpOperand *input =
      shifted ? inputBehind(producer, beforeWidening(shifted.getLhs()))
              : nullptr;
  std::optional<View> scores = input ? viewAlongOwnDims(*input) : std::nullopt;
  return scores &&
         isAtLeast(producer, shifted.getRhs(), viewAlongOwnDims, *scores);
}

} // namespace tpuc

#include "compiler/analysis/LoopCounters.h"

#include "compiler/analysis/Access.h"
#include "compiler/analysis/IntegerRanges.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/ir/Passes.h"

namespace tpuc {

/// Runs a loop's scalar arithmetic, and shows `visit` the values of each trip.
/// Returns whether the loop is known to end within `limit` trips.
static bool forEachTrip(kernel::ControlOp loop, int64_t limit,
                        function_ref<void(IntegerRanges &)> visit) {
  Block &body = loop.getFunctions().front().front();
  IntegerRanges outside;
  auto arguments = llvm::map_to_vector(
      loop->getOperands(), [&](Value v) { return outside.constantOf(v); });
  for (int64_t trip = 0; trip < limit && arguments[0].value_or(0) != 0;
       ++trip) {
    IntegerRanges ranges;
    for (auto [argument, value] : llvm::zip(body.getArguments(), arguments))
      if (value)
        ranges.assume(argument, {*value, *value});
    visit(ranges);
    for (auto [value, next] : llvm::zip(arguments, body.back().getOperands()))
      value = ranges.constantOf(next);
  }
  return arguments[0] == 0;
}

LoopCounters::LoopCounters(func::FuncOp entry) {
  for (auto control : opsInGraphs<kernel::ControlOp>(entry))
    for (func::FuncOp body : control.getFunctions())
      callers[body] = control;
}

linalg::GenericOp findComputedSource(kernel::GatherOp gather) {
  View source = View::of(gather.getSource());
  auto generic = source.base.getDefiningOp<linalg::GenericOp>();
  bool suits =
      generic && productOf(shapeOf(gather)) == 1 &&
      generic.getNumLoops() == 1 && isElementwise(generic) &&
      usedInputsOf(generic).empty() &&
      source.layout.isWhole(productOf(shapeOf(source.base))) &&
      llvm::all_of(generic.getBody()->without_terminator(),
                   [](Operation &op) { return op.getNumRegions() == 0; });
  return suits ? generic : nullptr;
}

bool LoopCounters::determine(Value value) const {
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i) {
    Value source = sources[i];
    if (isa<RankedTensorType>(source.getType())) {
      source = View::of(source).base;
      if (findSplat(source))
        continue;
      if (productOf(shapeOf(source)) != 1)
        return false;
    }
    Operation *op = source.getDefiningOp();
    if (auto argument = dyn_cast<BlockArgument>(source)) {
      kernel::ControlOp control = callerOf(argument.getOwner()->getParentOp());
      if (!control)
        return false;
      unsigned number = argument.getArgNumber();
      sources.insert(control.getOperand(number));
      if (control.getRepeats() && number < control.getState().size())
        sources.insert(argument.getOwner()->back().getOperand(number));
    } else if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
      if (productOf(generic.getStaticLoopRanges()) != 1 || !isRegular(generic))
        return false;
      for (OpOperand &operand : generic->getOpOperands())
        if (isUsed(generic, operand))
          sources.insert(operand.get());
    } else if (auto gather = dyn_cast<kernel::GatherOp>(op);
               gather && findComputedSource(gather)) {
      sources.insert(gather.getOffsets());
    } else if (isa<kernel::BoxOp>(op) ||
               isa<arith::ArithDialect>(op->getDialect())) {
      sources.insert_range(op->getOperands());
    } else {
      return false;
    }
  }
  return true;
}

std::optional<Shape> LoopCounters::valuesOf(Value scalar) const {
  constexpr int64_t maxTrips = 4096;
  kernel::ControlOp loop = callerOf(scalar.getParentBlock()->getParentOp());
  if (!loop || !loop.getRepeats())
    return std::nullopt;
  Shape values;
  bool areKnown = true;
  bool ends = forEachTrip(loop, maxTrips, [&](IntegerRanges &ranges) {
    std::optional<int64_t> value = ranges.constantOf(scalar);
    areKnown &= value.has_value();
    values.push_back(value.value_or(0));
  });
  return ends && areKnown ? std::optional(values) : std::nullopt;
}

bool LoopCounters::staysWithin(Value scalar, int64_t most) const {
  if (IntegerRanges::Range range = IntegerRanges().rangeOf(scalar);
      range.least >= 0 && range.most <= most)
    return true;
  std::optional<Shape> values = valuesOf(scalar);
  return values && llvm::all_of(*values, [&](int64_t value) {
           return value >= 0 && value <= most;
         });
}

bool LoopCounters::areEqual(Value a, Value b) const {
  if (areComputedAlike(a, b))
    return true;
  std::optional<Shape> values = valuesOf(a);
  return values && values == valuesOf(b);
}

double LoopCounters::likelyTripsOf(kernel::ControlOp control) {
  // Beyond this many trips, what lies outside the loop no longer matters.
  constexpr int64_t enoughTrips = 128;
  constexpr double guessedTrips = 8;
  if (!control.getRepeats())
    return 1;
  double trips = 0;
  bool ends =
      forEachTrip(control, enoughTrips, [&](IntegerRanges &) { ++trips; });
  return ends ? trips : std::max(trips, guessedTrips);
}

} // namespace tpuc

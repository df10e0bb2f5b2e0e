#include "compiler/import/stablehlo/ElementRegions.h"

#include "compiler/ir/Kernel.h"
#include "compiler/ir/Passes.h"

#include <random>

namespace tpuc {

void buildElementRegion(
    Region &region, Location location, TypeRange arguments,
    function_ref<SmallVector<Value>(OpBuilder &, ValueRange)> body) {
  OpBuilder builder(location.getContext());
  Block *block =
      builder.createBlock(&region, {}, arguments,
                          SmallVector<Location>(arguments.size(), location));
  kernel::ReturnOp::create(builder, location,
                           body(builder, block->getArguments()));
  eraseDeadOps(*block);
}

bool isPlainArithmetic(Region &region) {
  return llvm::all_of(region.getArgumentTypes(),
                      [](Type type) {
                        return type.isInteger(1) ||
                               type.getIntOrFloatBitWidth() % 8 == 0;
                      }) &&
         llvm::all_of(region.front().without_terminator(), [](Operation &op) {
           return isa<arith::ArithDialect, math::MathDialect>(op.getDialect());
         });
}

void widenFloats(Region &region) {
  auto isNarrow = [](Type type) {
    return isa<FloatType>(type) && !type.isF32();
  };
  bool rounds = false;
  for (Operation &op : region.getOps()) {
    bool givesNarrow = llvm::any_of(op.getResultTypes(), isNarrow);
    if (isa<CastOpInterface>(op) &&
        (givesNarrow || llvm::any_of(op.getOperandTypes(), isNarrow)))
      return;
    rounds |= givesNarrow && !isa<arith::ConstantOp, arith::SelectOp,
                                  arith::MaximumFOp, arith::MinimumFOp>(op);
  }
  if (!rounds)
    return;
  Builder builder(region.front().back().getContext());
  auto widen = [&](ValueRange values) {
    for (Value value : values)
      if (isNarrow(value.getType()))
        value.setType(builder.getF32Type());
  };
  widen(region.getArguments());
  for (Operation &op : region.getOps()) {
    widen(op.getResults());
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      if (auto real = dyn_cast<FloatAttr>(constant.getValue()))
        constant.setValueAttr(
            builder.getFloatAttr(constant.getType(), real.getValueAsDouble()));
  }
}

/// Unlike `ConstantFolder`, this goes on past an op that does not fold, whose
/// result a select may well discard.
/// What the region returns for constants. A result that does not fold is null.
static SmallVector<Attribute> evaluate(Region &region,
                                       ArrayRef<Attribute> first,
                                       ArrayRef<Attribute> second) {
  DenseMap<Value, Attribute> known;
  for (auto [argument, constant] : llvm::zip(
           region.getArguments(), llvm::concat<const Attribute>(first, second)))
    known[argument] = constant;
  auto valuesOf = [&](ValueRange values) {
    return llvm::map_to_vector(
        values, [&](Value value) { return known.lookup(value); });
  };
  for (Operation &op : region.front().without_terminator()) {
    // Folding may rewrite an op in place, and then gives no result.
    OwningOpRef<Operation *> copy = op.clone();
    SmallVector<OpFoldResult> folded;
    if (failed(copy.get()->fold(valuesOf(op.getOperands()), folded)))
      continue;
    for (auto [result, value] : llvm::zip(op.getResults(), folded)) {
      Attribute constant = isa<Value>(value) ? known.lookup(cast<Value>(value))
                                             : cast<Attribute>(value);
      known[result] = constant;
    }
  }
  return valuesOf(region.front().back().getOperands());
}

bool keepsState(Region &region, ArrayRef<Attribute> state) {
  return llvm::equal(evaluate(region, state, state), state);
}

/// Small numbers, on which float arithmetic is exact, and those around the
/// region's constants, at which it may clamp or branch.
static SmallVector<double> samplesFor(Region &region) {
  SmallVector<double> samples = {-3, -1, -0.5, 0, 0, 0.25, 1, 1, 2, 5};
  for (auto constant : region.getOps<arith::ConstantOp>()) {
    double number = 0;
    if (auto fraction = dyn_cast<FloatAttr>(constant.getValue()))
      number = fraction.getValueAsDouble();
    else if (auto integer = dyn_cast<IntegerAttr>(constant.getValue()))
      number = integer.getValue().signedRoundToDouble();
    if (std::abs(number) > 2 && std::abs(number) < 0x1p40)
      samples.append({number, -number, 0.75 * number});
  }
  return samples;
}

static bool areClose(Attribute a, Attribute b) {
  auto x = dyn_cast_or_null<FloatAttr>(a), y = dyn_cast_or_null<FloatAttr>(b);
  if (!x || !y || a == b)
    return a && a == b;
  double first = x.getValueAsDouble(), second = y.getValueAsDouble();
  return (std::isnan(first) && std::isnan(second)) ||
         std::abs(first - second) < 1e-5 * (1 + std::abs(first));
}

bool seemsAssociative(Region &region) {
  constexpr int trials = 64;
  SmallVector<double> samples = samplesFor(region);
  std::minstd_rand random;
  auto drawState = [&] {
    return llvm::map_to_vector(
        region.front().back().getOperandTypes(), [&](Type type) -> Attribute {
          double sample = samples[random() % samples.size()];
          if (isa<FloatType>(type))
            return FloatAttr::get(type, sample);
          APInt bits(64, std::llround(sample), /*isSigned=*/true);
          return IntegerAttr::get(type,
                                  bits.trunc(type.getIntOrFloatBitWidth()));
        });
  };
  for (int trial = 0; trial < trials; ++trial) {
    SmallVector<Attribute> a = drawState(), b = drawState(), c = drawState();
    if (!llvm::equal(evaluate(region, evaluate(region, a, b), c),
                     evaluate(region, a, evaluate(region, b, c)), areClose))
      return false;
  }
  return true;
}

} // namespace tpuc

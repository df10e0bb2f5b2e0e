#include "compiler/analysis/IntegerRanges.h"

namespace tpuc {

void IntegerRanges::assume(Value value, Range range) {
  auto bitsOf = [&](int64_t number) {
    return APInt(widthOf(value.getType()), number, /*isSigned=*/true,
                 /*implicitTrunc=*/true);
  };
  known.insert_or_assign(value, ConstantIntRanges::fromSigned(
                                    bitsOf(range.least), bitsOf(range.most)));
}

ConstantIntRanges IntegerRanges::infer(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  ConstantIntRanges result =
      ConstantIntRanges::maxRange(widthOf(value.getType()));
  auto op = value.getDefiningOp<InferIntRangeInterface>();
  if (op && value.getType().isIntOrIndex()) {
    SmallVector<IntegerValueRange> operands;
    for (Value operand : op->getOperands())
      operands.emplace_back(infer(operand));
    op.inferResultRangesFromOptional(
        operands, [&](Value inferred, const IntegerValueRange &range) {
          if (inferred == value && !range.isUninitialized())
            result = range.getValue();
        });
  }
  known.try_emplace(value, result);
  return result;
}

IntegerRanges::Range IntegerRanges::rangeOf(Value value) {
  ConstantIntRanges range = infer(value);
  return {range.smin().getSExtValue(), range.smax().getSExtValue()};
}

std::optional<int64_t> IntegerRanges::constantOf(Value value) {
  Range range = rangeOf(value);
  return range.least == range.most ? std::optional(range.least) : std::nullopt;
}

static bool areAlike(Value a, Value b,
                     DenseSet<std::pair<Value, Value>> &seen) {
  // A pair that differs ends the whole comparison, so one seen before is alike.
  if (a == b || !seen.insert({a, b}).second)
    return true;
  Operation *x = a.getDefiningOp(), *y = b.getDefiningOp();
  return x && y && isa<arith::ArithDialect>(x->getDialect()) &&
         x->getNumResults() == 1 && x->getName() == y->getName() &&
         a.getType() == b.getType() &&
         x->getAttrDictionary() == y->getAttrDictionary() &&
         llvm::equal(x->getOperands(), y->getOperands(),
                     [&](Value p, Value q) { return areAlike(p, q, seen); });
}

bool areComputedAlike(Value a, Value b) {
  DenseSet<std::pair<Value, Value>> seen;
  return areAlike(a, b, seen);
}

} // namespace tpuc

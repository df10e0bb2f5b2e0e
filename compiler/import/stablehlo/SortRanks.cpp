#include "compiler/import/stablehlo/SortRanks.h"

#include "compiler/import/stablehlo/ElementRegions.h"
#include "compiler/ir/Passes.h"

namespace tpuc {

/// Whether `a` is computed from the first half of the block's arguments, just
/// as `b` is from the second half.
static bool areMirrored(Value a, Value b,
                        DenseSet<std::pair<Value, Value>> &seen) {
  if (!seen.insert({a, b}).second)
    return true;
  if (auto argument = dyn_cast<BlockArgument>(a)) {
    Block *block = argument.getOwner();
    unsigned other = argument.getArgNumber() + block->getNumArguments() / 2;
    return other < block->getNumArguments() && b == block->getArgument(other);
  }
  Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
  return second && first->getNumResults() == 1 &&
         OperationEquivalence::isEquivalentTo(
             first, second,
             [&](Value x, Value y) { return success(areMirrored(x, y, seen)); },
             nullptr, OperationEquivalence::IgnoreLocations);
}

/// The float whose place in IEEE's total order the key is, or null. Such a key
/// is the float's bits, with all but the sign flipped if that is set.
static Value findOrderedFloat(Value key) {
  auto select = key.getDefiningOp<arith::SelectOp>();
  auto bits = select ? select.getFalseValue().getDefiningOp<arith::BitcastOp>()
                     : nullptr;
  if (!bits)
    return {};
  auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
  auto flip = select.getTrueValue().getDefiningOp<arith::XOrIOp>();
  bool matches =
      test && flip && test.getPredicate() == arith::CmpIPredicate::slt &&
      test.getLhs() == bits && isConstantIntValue(test.getRhs(), 0) &&
      flip.getLhs() == bits &&
      isConstantIntValue(flip.getRhs(),
                         llvm::maxIntN(key.getType().getIntOrFloatBitWidth()));
  return matches ? bits.getIn() : Value();
}

void SortRanks::find(
    Location location, TypeRange elements,
    function_ref<Value(const Scalars &, ValueRange, ValueRange)> precedes,
    int64_t length, bool reversed) {
  using enum arith::CmpIPredicate;
  size_t count = elements.size();
  SmallVector<Type> types(elements);
  llvm::append_range(types, elements);
  Region test;
  buildElementRegion(
      test, location, types, [&](OpBuilder &inner, ValueRange pair) {
        return SmallVector<Value>{precedes(Scalars(inner, location),
                                           pair.take_front(count),
                                           pair.take_back(count))};
      });
  auto compare =
      test.front().back().getOperand(0).getDefiningOp<arith::CmpIOp>();
  if (!compare ||
      !llvm::is_contained({slt, sgt, ult, ugt}, compare.getPredicate()))
    return;
  bool descends =
      llvm::is_contained({sgt, ugt}, compare.getPredicate()) != reversed;
  bool isUnsigned = llvm::is_contained({ult, ugt}, compare.getPredicate());
  Value key = compare.getLhs(), other = compare.getRhs();
  if (DenseSet<std::pair<Value, Value>> seen; !areMirrored(key, other, seen)) {
    std::swap(key, other);
    descends = !descends;
    seen.clear();
    if (!areMirrored(key, other, seen))
      return;
  }
  Type keyType = key.getType();
  if (!keyType.isInteger() || keyType.getIntOrFloatBitWidth() > 32)
    return;

  // No position has all its bits set, so no rank is the largest integer.
  int64_t keyWidth = keyType.getIntOrFloatBitWidth();
  int64_t positionBits = llvm::Log2_64_Ceil(length + 1);
  Builder builder(location.getContext());
  Type narrow = builder.getI32Type();
  Type type = builder.getIntegerType(
      keyWidth + (isUnsigned ? 1 : 0) + positionBits <= 32 ? 32 : 64);
  auto flipKey = [&](const Scalars &s, Value value) {
    return descends ? s.make<arith::XOrIOp>(value, s.integerLike(value, -1))
                    : value;
  };
  auto flipPosition = [&](const Scalars &s, Value value) {
    return reversed ? s.sub(s.integerLike(value, length - 1), value) : value;
  };
  auto resize = [](const Scalars &s, Value value, Type to, bool fillsZeros) {
    if (value.getType() == to)
      return value;
    if (to.getIntOrFloatBitWidth() < value.getType().getIntOrFloatBitWidth())
      return s.make<arith::TruncIOp>(to, value);
    return fillsZeros ? s.make<arith::ExtUIOp>(to, value)
                      : s.make<arith::ExtSIOp>(to, value);
  };

  types.truncate(count);
  types.push_back(narrow);
  buildElementRegion(
      rank, location, types, [&](OpBuilder &inner, ValueRange element) {
        Scalars s(inner, location);
        IRMapping mapping;
        for (BlockArgument argument : test.getArguments())
          mapping.map(argument, element[argument.getArgNumber() % count]);
        for (Operation &op : test.front().without_terminator())
          inner.clone(op, mapping);
        Value high =
            flipKey(s, resize(s, mapping.lookup(key), type, isUnsigned));
        return SmallVector<Value>{s.either(
            s.make<arith::ShLIOp>(high, s.integerLike(high, positionBits)),
            resize(s, flipPosition(s, element.back()), type, false))};
      });
  buildElementRegion(
      unrank, location, type, [&](OpBuilder &inner, ValueRange ranks) {
        Scalars s(inner, location);
        Value first = test.getArgument(0),
              low = resize(s, ranks[0], narrow, false);
        Value high = s.make<arith::ShRSIOp>(
            ranks[0], s.integerLike(ranks[0], positionBits));
        high = resize(s, flipKey(s, high), keyType, isUnsigned);
        SmallVector<Value> told;
        if (key == first) {
          told.push_back(high);
        } else if (findOrderedFloat(key) == first) {
          Value flipped = s.make<arith::XOrIOp>(
              high, s.integerLike(high, llvm::maxIntN(keyWidth)));
          told.push_back(s.make<arith::BitcastOp>(
              first.getType(),
              s.select(s.less(high, s.integerLike(high, 0)), flipped, high)));
        }
        told.push_back(flipPosition(
            s, s.both(low, s.integerLike(low, llvm::maxUIntN(positionBits)))));
        return told;
      });
}

} // namespace tpuc

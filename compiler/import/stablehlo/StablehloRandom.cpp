/// The counter-based generators of Salmon et al., "Parallel random numbers: as
/// easy as 1, 2, 3" (2011). The specification leaves open which element gets
/// which counter; here that is as in XLA, so the bits are those of XLA:CPU.

#include "compiler/import/stablehlo/StablehloLowering.h"

namespace tpuc {
namespace {

using Words = SmallVector<Value, 4>;

Words splitWords(const Scalars &s, ValueRange wide) {
  Words words;
  for (Value value : wide)
    for (int64_t shift : {0, 32})
      words.push_back(s.make<arith::TruncIOp>(
          s.builder.getI32Type(),
          s.make<arith::ShRUIOp>(value, s.integerLike(value, shift))));
  return words;
}

Value widened(const Scalars &s, Value word) {
  return s.make<arith::ExtUIOp>(s.builder.getI64Type(), word);
}

Value exclusiveOr(const Scalars &s, Value a, Value b) {
  return s.make<arith::XOrIOp>(a, b);
}

/// Threefry-2x32, 20 rounds.
Words threefry(const Scalars &s, Words key, Words x) {
  constexpr int64_t rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  key.push_back(exclusiveOr(s, exclusiveOr(s, key[0], key[1]),
                            s.integerLike(key[0], 0x1BD11BDA)));
  for (int64_t round = 0; round <= 20; ++round) {
    if (int64_t turn = round / 4; round % 4 == 0)
      x = {s.add(x[0], key[turn % 3]),
           s.add(x[1], s.add(key[(turn + 1) % 3], turn))};
    if (round == 20)
      break;
    int64_t by = rotations[round % 8];
    x[0] = s.add(x[0], x[1]);
    x[1] = exclusiveOr(
        s, x[0],
        s.either(s.make<arith::ShLIOp>(x[1], s.integerLike(x[1], by)),
                 s.make<arith::ShRUIOp>(x[1], s.integerLike(x[1], 32 - by))));
  }
  return x;
}

/// Philox-4x32, 10 rounds.
Words philox(const Scalars &s, Words key, Words x) {
  for (int round = 0; round < 10; ++round) {
    Words product = splitWords(s, {s.mul(widened(s, x[0]), 0xD2511F53),
                                   s.mul(widened(s, x[2]), 0xCD9E8D57)});
    x = {exclusiveOr(s, exclusiveOr(s, product[3], x[1]), key[0]), product[2],
         exclusiveOr(s, exclusiveOr(s, product[1], x[3]), key[1]), product[0]};
    key = {s.add(key[0], 0x9E3779B9), s.add(key[1], 0xBB67AE85)};
  }
  return x;
}

/// The result as `[outer, along, inner]`, where `perCounter` neighbours along
/// the middle dimension share a counter.
struct Arrangement {
  Shape shape;
  int64_t perCounter;

  static Arrangement of(ArrayRef<int64_t> shape, bool isPhilox, bool isWide) {
    int64_t perCounter = (isPhilox ? 4 : 2) / (isWide ? 2 : 1);
    if (isPhilox || isWide || shape.empty())
      return {{1, productOf(shape), 1}, perCounter};
    const int64_t *dim =
        llvm::find_if(shape, [](int64_t extent) { return extent % 2 == 0; });
    if (dim == shape.end())
      dim = std::ranges::max_element(shape);
    return {{productOf({shape.begin(), dim}), *dim,
             productOf({dim + 1, shape.end()})},
            perCounter};
  }

  int64_t countersAlong() const { return ceilDiv(shape[1], perCounter); }
  int64_t counters() const { return shape[0] * countersAlong() * shape[2]; }
};

/// Adds `steps` to the state's counter, and returns its 64-bit parts, the
/// lowest first.
Words advance(const Scalars &s, ValueRange state, bool isPhilox, Value steps) {
  Value low = s.add(state[1], steps);
  if (!isPhilox)
    return {low};
  Value carry = s.make<arith::CmpIOp>(arith::CmpIPredicate::ult, low, steps);
  return {low, s.add(state[2 % state.size()], widened(s, carry))};
}

} // namespace

StablehloLowering::Results
StablehloLowering::lower(stablehlo::RngBitGeneratorOp generator) {
  StringRef algorithm = generator.getRngAlgorithm().getValue();
  if (!llvm::is_contained({"DEFAULT", "THREE_FRY", "PHILOX"}, algorithm))
    return invalid("algorithm");
  bool isPhilox = algorithm != "THREE_FRY";
  Value state = operand(generator.getInitialState());
  int64_t length = productOf(shapeOf(state));
  if (!getElementTypeOrSelf(state).isInteger(64) ||
      shapeOf(state).size() != 1 || length < 2 || length > (isPhilox ? 3 : 2))
    return invalid("state; it is two 64-bit integers, or three for Philox");
  auto type =
      cast<RankedTensorType>(signlessOf(generator.getOutput().getType()));
  if (!type.hasStaticShape())
    return invalid("result shape");
  Type element = type.getElementType(), wide = builder.getI64Type();
  unsigned width = element.getIntOrFloatBitWidth();
  Arrangement where = Arrangement::of(type.getShape(), isPhilox, width == 64);

  SmallVector<Value> parts;
  for (int64_t i = 0; i < length; ++i)
    parts.push_back(reshaped(sliced(state, i, 1, 1), {}));
  auto draw = [&](OpBuilder &inner, ValueRange now) {
    Scalars s(inner, location);
    auto index = [&](int64_t iterDim) {
      return s.make<arith::IndexCastOp>(wide, s.make<linalg::IndexOp>(iterDim));
    };
    Value along = s.make<arith::ShRUIOp>(
        index(1), s.integerLike(now[0], llvm::Log2_64(where.perCounter)));
    Value steps =
        s.add(s.mul(s.add(s.mul(index(0), where.countersAlong()), along),
                    where.shape[2]),
              index(2));
    Words words = (isPhilox ? philox : threefry)(
        s, splitWords(s, now[0]),
        splitWords(s, advance(s, now, isPhilox, steps)));
    Value which = s.sub(index(1), s.mul(along, where.perCounter)), bits;
    for (int64_t i = 0; i < where.perCounter; ++i) {
      Value next =
          width < 64 ? words[i]
                     : s.either(widened(s, words[2 * i]),
                                s.mul(widened(s, words[2 * i + 1]), 1LL << 32));
      bits = bits ? s.select(s.equals(which, i), next, bits) : next;
    }
    if (width < 32)
      bits = s.make<arith::TruncIOp>(inner.getIntegerType(width), bits);
    return s.make<arith::BitcastOp>(element, bits);
  };
  auto nextState = [&](OpBuilder &inner, ValueRange now) {
    Scalars s(inner, location);
    Words counter =
        advance(s, now, isPhilox, s.integerLike(now[0], where.counters()));
    Value index = s.make<linalg::IndexOp>(0);
    return s.select(
        s.equals(index, 0), now[0],
        s.select(s.equals(index, 1), counter.front(), counter.back()));
  };
  return SmallVector<Value>{
      createMap(builder, location, length, wide, parts, nextState),
      reshaped(createMap(builder, location, where.shape, element, parts, draw),
               type.getShape())};
}

} // namespace tpuc

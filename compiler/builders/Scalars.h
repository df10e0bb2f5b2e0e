#pragma once

#include "compiler/ir/Machine.h"

namespace tpuc {

/// Builds scalar arithmetic at one location, folding what is constant.
class Scalars {
public:
  Scalars(OpBuilder &builder, Location location)
      : builder(builder), location(location) {}

  template <typename Op, typename... Args>
  Value make(Args &&...args) const {
    return builder.createOrFold<Op>(location, std::forward<Args>(args)...);
  }

  /// For an op that is not to be folded, or has not one result.
  template <typename Op, typename... Args>
  Op create(Args &&...args) const {
    return Op::create(builder, location, std::forward<Args>(args)...);
  }

  Value constant(TypedAttr value) const {
    return create<arith::ConstantOp>(value);
  }
  Value index(int64_t value) const {
    return constant(builder.getIndexAttr(value));
  }
  Value boolean(bool value) const {
    return constant(builder.getBoolAttr(value));
  }
  /// A constant of the type that `model` has.
  Value like(Value model, double value) const;
  Value integerLike(Value model, int64_t value) const;
  Value valueOf(OpFoldResult size) const;

  /// On signed integers and indices.
  Value add(Value a, Value b) const { return make<arith::AddIOp>(a, b); }
  Value sub(Value a, Value b) const { return make<arith::SubIOp>(a, b); }
  Value mul(Value a, Value b) const { return make<arith::MulIOp>(a, b); }
  Value min(Value a, Value b) const { return make<arith::MinSIOp>(a, b); }
  Value max(Value a, Value b) const { return make<arith::MaxSIOp>(a, b); }
  Value add(Value a, int64_t b) const { return add(a, integerLike(a, b)); }
  Value mul(Value a, int64_t b) const { return mul(a, integerLike(a, b)); }
  Value min(Value a, int64_t b) const { return min(a, integerLike(a, b)); }
  Value max(Value a, int64_t b) const { return max(a, integerLike(a, b)); }
  /// Of what is not negative.
  Value div(Value a, int64_t b) const {
    return make<arith::DivUIOp>(a, integerLike(a, b));
  }
  Value rem(Value a, int64_t b) const {
    return make<arith::RemUIOp>(a, integerLike(a, b));
  }
  Value equals(Value a, int64_t b) const {
    return make<arith::CmpIOp>(arith::CmpIPredicate::eq, a, integerLike(a, b));
  }
  Value less(Value a, Value b) const {
    return make<arith::CmpIOp>(arith::CmpIPredicate::slt, a, b);
  }
  Value differs(Value a, Value b) const {
    return make<arith::CmpIOp>(arith::CmpIPredicate::ne, a, b);
  }

  Value both(Value a, Value b) const { return make<arith::AndIOp>(a, b); }
  Value either(Value a, Value b) const { return make<arith::OrIOp>(a, b); }
  Value select(Value condition, Value a, Value b) const {
    return make<arith::SelectOp>(condition, a, b);
  }

  /// From one float type to another, by way of f32.
  Value castFloat(Value value, Type type) const;

  /// A byte's address as an instruction takes it, if its type is that of the
  /// elements of `type`.
  Value addressFor(Type type, Value byteAddress) const;

  /// Builds `body` to run if `condition` holds, without a branch if that is
  /// known.
  void when(Value condition, function_ref<void()> body) const;
  /// Builds `body(i)` for i from 0 below `count`, in steps. There is no loop if
  /// `count` is at most `step`: `most` is its bound, and it is never 0.
  void repeat(Value count, int64_t most, int64_t step,
              function_ref<void(Value)> body) const;

  OpBuilder &builder;
  Location location;
};

} // namespace tpuc

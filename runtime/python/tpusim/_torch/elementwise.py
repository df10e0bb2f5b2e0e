"""Operators that map elements to elements."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from tpusim._torch.graph import Scalar, Unsupported, Value
from tpusim._torch.registry import Call, lowers

Operand = Value | Scalar

_UNARY = {
    "abs": "abs",
    **{name: f"chlo.{name}" for name in ["acos", "acosh", "asin", "asinh", "atan", "atanh"]},
    **{name: f"chlo.{name}" for name in ["cosh", "lgamma", "sinh"]},
    "erfinv": "chlo.erf_inv",
    "special_i1e": "chlo.bessel_i1e",
    "bitwise_not": "not",
    "cos": "cosine",
    "erf": "chlo.erf",
    "erfc": "chlo.erfc",
    "exp": "exponential",
    "expm1": "exponential_minus_one",
    "log": "log",
    "log1p": "log_plus_one",
    "logical_not": "not",
    "neg": "negate",
    "rsqrt": "rsqrt",
    "sigmoid": "logistic",
    "sin": "sine",
    "sqrt": "sqrt",
    "tan": "tan",
    "tanh": "tanh",
}
_ROUNDING = {"ceil": "ceil", "floor": "floor", "round": "round_nearest_even"}
_BINARY = {
    "atan2": "atan2",
    "bitwise_and.Scalar bitwise_and.Tensor __and__.Tensor logical_and": "and",
    "bitwise_or.Scalar bitwise_or.Tensor __or__.Tensor logical_or": "or",
    "bitwise_xor.Scalar bitwise_xor.Tensor logical_xor": "xor",
    "div.Scalar div.Tensor": "divide",
    "bitwise_left_shift.Tensor __lshift__.Scalar __lshift__.Tensor": "shift_left",
    "maximum clamp_min.Tensor": "maximum",
    "minimum clamp_max.Tensor": "minimum",
    "mul.Scalar mul.Tensor": "multiply",
    "pow.Scalar pow.Tensor_Tensor": "power",
}


def _direct(op: str) -> Callable[..., Value]:
    return lambda call, x, *others: call.operand(x).apply(op, *others)


def _rounding(op: str) -> Callable[[Call, Value], Value]:
    return lambda _, x: x.apply(op) if x.dtype.is_floating_point else x


def _comparison(direction: str) -> Callable[[Call, Value, Operand], Value]:
    def stand_in(value: Operand) -> Any:
        if isinstance(value, Value):
            return torch.empty((1,) * min(value.rank, 1), dtype=value.dtype, device="meta")
        return value

    return lambda _, x, y: x.to(torch.result_type(stand_in(x), stand_in(y))).compare(direction, y)


for _names, _op in (_UNARY | _BINARY).items():
    lowers(*_names.split())(_direct(_op))
for _name, _op in _ROUNDING.items():
    lowers(_name)(_rounding(_op))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(f"{_name}.Scalar", f"{_name}.Tensor")(_comparison(_name.upper()))


@lowers("add.Scalar", "add.Tensor")
def _add(call: Call, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    return call.operand(x) + call.operand(y).scaled(alpha)


@lowers("sub.Scalar", "sub.Tensor")
def _sub(call: Call, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    return call.operand(x) - call.operand(y).scaled(alpha)


@lowers("rsub.Scalar", "rsub.Tensor")
def _rsub(call: Call, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    return _sub(call, y, x, alpha)


@lowers("addcmul")
def _add_product(call: Call, x: Value, a: Value, b: Value, value: Operand = 1) -> Value:
    return call.operand(a).scaled(value) * b + x


@lowers("addcdiv")
def _add_quotient(call: Call, x: Value, a: Value, b: Value, value: Operand = 1) -> Value:
    return call.operand(a).scaled(value) / b + x


@lowers("lerp.Scalar", "lerp.Tensor")
def _interpolate(call: Call, start: Value, end: Value, weight: Operand) -> Value:
    """From the nearer end, which it so meets exactly."""
    share, span = call.operand(weight), call.operand(end) - start
    return (span * share + start).where(share.compare("LT", 0.5), span * (share - 1) + end)


@lowers("bitwise_right_shift.Tensor", "__rshift__.Scalar", "__rshift__.Tensor")
def _shift_right(call: Call, x: Operand, bits: Operand) -> Value:
    kind = "arithmetic" if call.dtype.is_signed else "logical"
    return call.operand(x).apply(f"shift_right_{kind}", bits)


@lowers("signbit")
def _signbit(_: Call, x: Value) -> Value:
    return x.to(torch.float32).bitcast(torch.int32).compare("LT", 0)


@lowers("copysign.Scalar", "copysign.Tensor")
def _copysign(call: Call, x: Value, sign: Operand) -> Value:
    size = call.operand(x).apply("abs")
    return size.apply("negate").where(_signbit(call, call.operand(sign)), size)


@lowers("nextafter")
def _next_after(call: Call, x: Value, towards: Value) -> Value:
    return x.to(call.dtype).apply("chlo.next_after", towards)


@lowers("hypot")
def _hypot(call: Call, x: Value, y: Value) -> Value:
    x, y = call.operand(x).apply("abs"), call.operand(y).apply("abs")
    large = x.apply("maximum", y)
    ratio = (x.apply("minimum", y) / large).where(x.compare("NE", y), 1)
    is_finite = x.compare("NE", math.inf) & y.compare("NE", math.inf)
    return (large * (ratio * ratio + 1).apply("sqrt")).where(is_finite, math.inf)


@lowers("digamma")
def _digamma(call: Call, x: Value) -> Value:
    x = call.operand(x)
    return x.apply("chlo.digamma").where(x.compare("NE", 0), call.operand(-1) / x)


def _is_pole(x: Value) -> Value:
    """At 0 and the negative integers, XLA's zeta is NaN for odd orders. PyTorch's is infinite."""
    return x.compare("LE", 0) & x.compare("EQ", x.apply("floor"))


@lowers("polygamma")
def _polygamma(call: Call, order: int, x: Value) -> Value:
    if order == 0:
        return _digamma(call, x)
    value = call.operand(order).apply("chlo.polygamma", x)
    return value if order % 2 else value.like(-math.inf).where(_is_pole(call.operand(x)), value)


@lowers("special_zeta")
def _zeta(call: Call, order: Value, x: Value) -> Value:
    order, x = call.operand(order), call.operand(x)
    is_infinite = _is_pole(x) & order.compare("GE", 1)
    return order.like(math.inf).where(is_infinite, order.apply("chlo.zeta", x))


def _ignoring_nan(op: str) -> Callable[[Call, Value, Value], Value]:
    def lower(call: Call, x: Value, y: Value) -> Value:
        x, y = call.operand(x), call.operand(y)
        return y.where(x.is_nan(), x).apply(op, x.where(y.is_nan(), y))

    return lower


lowers("fmax")(_ignoring_nan("maximum"))
lowers("fmin")(_ignoring_nan("minimum"))


@lowers("exp2")
def _exp2(call: Call, x: Value) -> Value:
    return call.operand(2).apply("power", x)


@lowers("floor_divide", "floor_divide.Scalar")
def _floor_divide(call: Call, x: Value, y: Operand) -> Value:
    return divide(call, x, y, "floor")


@lowers("reciprocal")
def _reciprocal(call: Call, x: Value) -> Value:
    return call.operand(1) / x


@lowers("trunc")
def _trunc(_: Call, x: Value) -> Value:
    if not x.dtype.is_floating_point:
        return x
    return x.apply("ceil").where(x.compare("LT", 0), x.apply("floor"))


@lowers("sign")
def _sign(call: Call, x: Value) -> Value:
    if x.dtype == torch.bool:
        return x
    return call.operand(x.compare("GT", 0)) - x.compare("LT", 0)


def _crosses_zero(rest: Value, divisor: Value) -> Value:
    """Whether truncating division went the other way than flooring would."""
    signs_differ = rest.compare("LT", 0).compare("NE", divisor.compare("LT", 0))
    return rest.compare("NE", 0) & signs_differ


def _divisor(call: Call, y: Operand) -> Value:
    if not call.dtype.is_floating_point and (isinstance(y, Value) or y == 0):
        call.graph.require(call.operand(y).compare("NE", 0), "ZeroDivisionError")
    return call.operand(y)


@lowers("fmod.Scalar", "fmod.Tensor")
def _truncated_remainder(call: Call, x: Value, y: Operand) -> Value:
    return call.operand(x).apply("remainder", _divisor(call, y))


@lowers("remainder.Scalar", "remainder.Tensor", "remainder.Scalar_Tensor")
def _remainder(call: Call, x: Value, y: Operand) -> Value:
    divisor = _divisor(call, y)
    rest = call.operand(x).apply("remainder", divisor)
    return (rest + divisor).where(_crosses_zero(rest, divisor), rest)


@lowers("div.Scalar_mode", "div.Tensor_mode")
def divide(call: Call, x: Value, y: Operand, rounding_mode: str | None = None) -> Value:
    x, y = call.operand(x), _divisor(call, y)
    if rounding_mode != "floor":
        return _trunc(call, x / y) if rounding_mode else x / y
    rest = x.apply("remainder", y)
    quotient = (x - rest) / y - _crosses_zero(rest, y)
    if not x.dtype.is_floating_point:
        return quotient
    return quotient.apply("round_nearest_even").where(y.compare("NE", 0), x / y)


@lowers("pow.Tensor_Scalar")
def _power(call: Call, x: Value, exponent: Scalar) -> Value:
    if x.dtype == torch.bool and isinstance(exponent, bool):
        raise Unsupported("PyTorch's kernels disagree on the type of a bool to a bool's power")
    x = call.operand(x)
    if exponent in (0.5, -0.5):
        return x.apply("sqrt" if exponent > 0 else "rsqrt")
    if exponent in (1, 2, 3, 4):
        return functools.reduce(operator.mul, [x] * int(exponent))
    return x.apply("power", exponent)


def _logarithm(base: int) -> Callable[[Call, Value], Value]:
    def lower(call: Call, x: Value) -> Value:
        """Programs take its floor, so it is exact for the powers of the base."""
        x = call.operand(x)
        estimate = x.apply("log") / math.log(base)
        whole = estimate.apply("round_nearest_even")
        return whole.where(call.operand(base).apply("power", whole).compare("EQ", x), estimate)

    return lower


lowers("log2")(_logarithm(2))
lowers("log10")(_logarithm(10))


@lowers("isnan")
def _isnan(_: Call, x: Value) -> Value:
    return x.is_nan()


@lowers("isinf")
def _isinf(_: Call, x: Value) -> Value:
    return x.to(torch.float32).apply("abs").compare("EQ", math.inf)


@lowers("where.self")
def _where(call: Call, condition: Value, x: Operand, y: Operand) -> Value:
    return call.operand(x, call.dtype).where(condition, y)


@lowers("masked_fill.Scalar", "masked_fill.Tensor")
def _masked_fill(call: Call, x: Value, mask: Value, value: Operand) -> Value:
    return _where(call, mask, call.element(value), x)


@lowers("clamp")
def _clamp_by_numbers(
    call: Call, x: Value, min: Operand | None = None, max: Operand | None = None
) -> Value:
    """A bound beyond an integer type's range holds for every element, and must not wrap."""
    if not call.dtype.is_floating_point and call.dtype.itemsize < 8 and call.dtype != torch.bool:
        limits = torch.iinfo(call.dtype)
        if min is not None:
            min = call.operand(min, torch.int64).apply("maximum", limits.min)
        if max is not None:
            max = call.operand(max, torch.int64).apply("minimum", limits.max)
    return _clamp(call, x, min, max)


lowers("clamp_min")(lambda call, x, min: _clamp_by_numbers(call, x, min=min))
lowers("clamp_max")(lambda call, x, max: _clamp_by_numbers(call, x, max=max))


@lowers("clamp.Tensor")
def _clamp(call: Call, x: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    x = x.to(call.dtype)
    x = x if min is None else x.apply("maximum", min)
    return x if max is None else x.apply("minimum", max)


@lowers("hardtanh")
def _hardtanh(call: Call, x: Value, min_val: Scalar = -1, max_val: Scalar = 1) -> Value:
    return _clamp_by_numbers(call, x, min_val, max_val)


@lowers("relu")
def _relu(_: Call, x: Value) -> Value:
    return x.apply("maximum", 0)


@lowers("leaky_relu")
def _leaky_relu(call: Call, x: Value, negative_slope: float = 0.01) -> Value:
    x = call.operand(x)
    return x.where(x.compare("GT", 0), x * negative_slope)


@lowers("elu")
def _elu(call: Call, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    x = call.operand(x)
    below = x.scaled(input_scale).apply("exponential_minus_one").scaled(alpha)
    return x.where(x.compare("GT", 0), below).scaled(scale)


@lowers("silu")
def _silu(call: Call, x: Value) -> Value:
    x = call.operand(x)
    return x * x.apply("logistic")


@lowers("gelu")
def _gelu(call: Call, x: Value, approximate: str = "none") -> Value:
    x = call.operand(x)
    if approximate == "tanh":
        gate = ((x * x * x * 0.044715 + x) * math.sqrt(2 / math.pi)).apply("tanh")
    else:
        gate = (x * math.sqrt(0.5)).apply("chlo.erf")
    return x * 0.5 * (gate + 1)


# torch.export leaves these two whole, though PyTorch has decompositions for them.
@lowers("silu_backward")
def _silu_backward(call: Call, gradient: Value, x: Value) -> Value:
    x = call.operand(x)
    share = x.apply("logistic")
    return share * (x * (share.like(1) - share) + 1) * gradient


@lowers("mish_backward")
def _mish_backward(call: Call, gradient: Value, x: Value) -> Value:
    x = call.operand(x)
    gate = x.apply("exponential").apply("log_plus_one").apply("tanh")
    return (gate + x * x.apply("logistic") * (gate.like(1) - gate * gate)) * gradient

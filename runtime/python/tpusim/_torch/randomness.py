"""Random numbers, from Threefry with a seed for each operator."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from tpusim._torch.graph import Scalar, Value
from tpusim._torch.ordering import sort
from tpusim._torch.registry import Call, lowers


def _bits(call: Call, dtype: torch.dtype) -> Value:
    state = call.graph.next_seed().to(torch.uint64).reshape([1]).pad([0], [1], 0)
    types: list[tuple[Sequence[int], torch.dtype]] = [((2,), torch.uint64), (call.shape, dtype)]
    properties = "rng_algorithm = #stablehlo<rng_algorithm THREE_FRY>"
    return call.graph.emit_several("rng_bit_generator", [state], types, properties)[1]


def _fraction(call: Call, digits: int = 23) -> Value:
    """Uniform from 0 to below 1, with so many binary digits."""
    whole = _bits(call, torch.uint32).apply("shift_right_logical", 32 - digits)
    return whole.to(torch.float32) * 2.0**-digits


def _inner_fraction(call: Call) -> Value:
    """Never 0 either."""
    return _fraction(call) + 2.0**-24


@lowers("rand", "rand.generator", "rand_like")
def _rand(call: Call, *_args: Any, **_kwargs: Any) -> Value:
    return _fraction(call, round(-math.log2(torch.finfo(call.dtype).eps)))


@lowers("uniform")
def _uniform(call: Call, _x: Value, low: float = 0, high: float = 1, **_: Any) -> Value:
    return _rand(call) * (high - low) + low


@lowers("randn", "randn.generator", "randn_like")
def _randn(call: Call, *_args: Any, **_kwargs: Any) -> Value:
    return (_inner_fraction(call) * 2 - 1).apply("chlo.erf_inv") * math.sqrt(2)


@lowers("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor", "normal.float_float")
def _normal(
    call: Call, mean: Value | Scalar = 0, std: Value | Scalar = 1, *_: Any, **_kwargs: Any
) -> Value:
    if isinstance(std, Value):
        call.graph.require(std.compare("GE", 0), "normal expects all elements of std >= 0.0")
    return _randn(call) * std + mean


@lowers("normal_functional")
def _normal_like(call: Call, _x: Value, *moments: float, **_: Any) -> Value:
    return _normal(call, *moments)


@lowers("exponential")
def _exponential(call: Call, _x: Value, rate: float = 1, **_: Any) -> Value:
    return _inner_fraction(call).apply("log") / -rate


@lowers("log_normal")
def _log_normal(call: Call, _x: Value, mean: float = 1, std: float = 2, **_: Any) -> Value:
    return _normal(call, mean, std).apply("exponential")


@lowers("cauchy")
def _cauchy(call: Call, _x: Value, median: float = 0, sigma: float = 1, **_: Any) -> Value:
    return ((_inner_fraction(call) - 0.5) * math.pi).apply("tan") * sigma + median


@lowers("geometric")
def _geometric(call: Call, _x: Value, p: float, **_: Any) -> Value:
    return (_inner_fraction(call).apply("log") / math.log1p(-p)).apply("ceil")


@lowers("bernoulli", "bernoulli.p", "bernoulli.Tensor")
def _bernoulli(call: Call, x: Value, p: Value | float | None = None, **_: Any) -> Value:
    p = x if p is None else p
    if isinstance(p, Value):
        is_sound = p.compare("GE", 0) & p.compare("LE", 1)
        call.graph.require(is_sound, "bernoulli expects all probabilities to be from 0 to 1")
    return _fraction(call).compare("LT", p)


@lowers("dropout", "feature_dropout", "native_dropout")
def _dropout(call: Call, x: Value, p: float, train: bool | None) -> list[Value]:
    """The importer refuses the first two in training, and the device never sees them."""
    if train is False or p == 0:
        return [x, call.graph.full(x.shape, True, torch.bool)]
    is_kept = _fraction(call).compare("GE", p)
    return [x.widened() * is_kept * (1 / (1 - p) if p < 1 else 0), is_kept]


@lowers(
    "randint", "randint.generator", "randint.low", "randint.low_generator", "randint_like",
    "randint_like.low_dtype", "random", "random.from", "random.to",
)  # fmt: skip
def _integers(call: Call, *args: Any, **_: Any) -> Value:
    if call.dtype.is_floating_point:
        most = round(2 / torch.finfo(call.dtype).eps)
    else:
        most = 1 if call.dtype == torch.bool else torch.iinfo(call.dtype).max
    bounds = [most + 1 if n is None else n for n in args if n is None or isinstance(n, int)]
    low, high = [0, *(bounds or [most + 1])][-2:]
    return _bits(call, torch.uint64).apply("remainder", high - low).to(torch.int64) + low


@lowers("randperm", "randperm.generator")
def _permutation(call: Call, *_args: Any, **_kwargs: Any) -> Value:
    return sort(_bits(call, torch.uint64))[1]

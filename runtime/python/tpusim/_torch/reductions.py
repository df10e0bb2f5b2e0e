"""Reductions and normalizations."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tpusim._torch.graph import Scalar, Value, Window, identity_of
from tpusim._torch.registry import Call, lowers

Dims = Sequence[int] | int | None


def _dims(x: Value, dim: Dims) -> list[int]:
    return [dim] if isinstance(dim, int) else list(dim or range(x.rank))


def _count(x: Value, dims: Sequence[int]) -> int:
    return math.prod(x.shape[dim] for dim in dims if x.rank)


def _reduction(op: str) -> Callable[..., Value]:
    def lower(call: Call, x: Value, dim: Dims = None, *_args: Any, **_kwargs: Any) -> Value:
        values = x.to(torch.bool) if op in ("and", "or") else call.operand(x)
        # Only for `any` and `all` does an empty list mean no dimension.
        return values.reduce(op, [] if dim == [] and op in ("and", "or") else _dims(x, dim))

    return lower


lowers("sum", "sum.dim_IntList")(_reduction("add"))
lowers("prod", "prod.dim_int")(_reduction("multiply"))
lowers("amax", "max")(_reduction("maximum"))
lowers("amin", "min")(_reduction("minimum"))
lowers("any", "any.dim", "any.dims")(_reduction("or"))
lowers("all", "all.dim", "all.dims")(_reduction("and"))


def average(x: Value, dims: Sequence[int]) -> Value:
    return x.reduce("add", dims) / _count(x, dims)


@lowers("mean", "mean.dim")
def _mean(call: Call, x: Value, dim: Dims = None, *_args: Any, **_kwargs: Any) -> Value:
    return average(call.operand(x), _dims(x, dim))


@lowers("var.correction", "var_mean.correction")
def _variance(
    call: Call, x: Value, dim: Dims = None, correction: float | None = None, **_: Any
) -> list[Value]:
    x, dims = call.operand(x), _dims(x, dim)
    mean = average(x, dims)
    centred = x - mean
    freedom = max(_count(x, dims) - (1 if correction is None else correction), 0)
    return [(centred * centred).reduce("add", dims) / freedom, mean]


def _extreme(op: str, x: Value, dim: int | None) -> list[Value]:
    """The extreme and its first index. NaN counts as more extreme than any number."""
    if dim is None or x.rank == 0:
        x, dim = x.reshape([math.prod(x.shape)]), 0
    extreme = x.reduce(op, [dim])
    found = x.compare("EQ", extreme) | x.is_nan()
    positions = x.graph.iota(x.shape, x.axis(dim)).where(found, x.shape[dim])
    return [extreme, positions.reduce("minimum", [dim])]


def _register_extreme(name: str, op: str) -> None:
    lowers(f"{name}.dim")(lambda _, x, dim, *_args, **_kwargs: _extreme(op, x, dim))
    lowers(f"arg{name}")(lambda _, x, dim=None, *_args, **_kwargs: _extreme(op, x, dim)[1])


_register_extreme("max", "maximum")
_register_extreme("min", "minimum")


def _running_window(x: Value, dim: int) -> Window:
    """Takes each element with all before it."""
    sizes = [extent if d == x.axis(dim) else 1 for d, extent in enumerate(x.shape)]
    ones = [1] * x.rank
    return Window(sizes, ones, ones, [n - 1 for n in sizes], [0] * x.rank)


def running(op: str, x: Value, dim: int) -> Value:
    return x if math.prod(x.shape) <= 1 else x.reduce_window(op, _running_window(x, dim))


def _scan(
    inputs: Sequence[Value], initial: Sequence[Scalar], dim: int,
    combine: Callable[..., Sequence[Value]],
) -> list[Value]:  # fmt: skip
    """`combine` takes the elements so far of all inputs, and then their next ones."""
    graph = inputs[0].graph
    inits = [x.like(value) for x, value in zip(inputs, initial, strict=True)]
    return graph.emit_several(
        "reduce_window", [*inputs, *inits], [(x.shape, x.dtype) for x in inputs],
        _running_window(inputs[0], dim).properties(),
        graph.region([x.dtype for x in inputs] * 2, combine),
    )  # fmt: skip


def _running_extreme(op: str, x: Value, dim: int) -> list[Value]:
    """With the last index that has it. NaN counts as more extreme than any number."""

    def combine(best: Value, place: Value, value: Value, position: Value) -> list[Value]:
        wins = value.compare("GE" if op == "maximum" else "LE", best) | value.is_nan()
        return [value.where(wins, best), position.where(wins, place)]

    x = x.reshape(x.shape or (1,))
    positions = x.graph.iota(x.shape, x.axis(dim), torch.int64)
    return _scan([x, positions], [identity_of(op, x.dtype), 0], dim, combine)


@lowers("logcumsumexp", "_logcumsumexp")
def _running_logsumexp(call: Call, x: Value, dim: int) -> Value:
    def combine(a: Value, b: Value) -> list[Value]:
        larger = a.apply("maximum", b)
        gap = a.apply("minimum", b) - larger
        # Two equal infinities have no gap.
        return [larger.where(gap.is_nan(), larger + gap.apply("exponential").apply("log_plus_one"))]

    return _scan([call.operand(x).reshape(x.shape or (1,))], [-math.inf], dim, combine)[0]


lowers("cumsum")(lambda call, x, dim, **_: running("add", call.operand(x), dim))
lowers("cumprod")(lambda call, x, dim, **_: running("multiply", call.operand(x), dim))
lowers("cummax")(lambda _, x, dim: _running_extreme("maximum", x, dim))
lowers("cummin")(lambda _, x, dim: _running_extreme("minimum", x, dim))


@lowers("_softmax", "softmax.int")
def _softmax(call: Call, x: Value, dim: int, *_args: Any, **_kwargs: Any) -> Value:
    x = call.operand(x)
    weights = (x - x.reduce("maximum", [dim])).apply("exponential")
    return weights / weights.reduce("add", [dim])


@lowers("_log_softmax", "log_softmax.int")
def _log_softmax(call: Call, x: Value, dim: int, *_args: Any, **_kwargs: Any) -> Value:
    x = call.operand(x)
    shifted = x - x.reduce("maximum", [dim])
    return shifted - shifted.apply("exponential").reduce("add", [dim]).apply("log")


def _standardize(x: Value, dims: Sequence[int], eps: float) -> list[Value]:
    mean = average(x, dims)
    centred = x - mean
    scale = (average(centred * centred, dims) + eps).apply("rsqrt")
    return [centred * scale, mean, scale]


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _by_channel(x: Value, *vectors: Value | None) -> list[Value | None]:
    return [v and v.widened().reshape(v.shape + (1,) * (x.rank - 2)) for v in vectors]


@lowers("layer_norm", "native_layer_norm")
def _layer_norm(
    _: Call, x: Value, normalized_shape: Sequence[int], weight: Value | None = None,
    bias: Value | None = None, eps: float = 1e-5, *_args: Any, **_kwargs: Any,
) -> list[Value]:  # fmt: skip
    normal, *statistics = _standardize(x.widened(), range(-len(normalized_shape), 0), eps)
    return [_affine(normal, weight, bias), *statistics]


@lowers("native_group_norm")
def _group_norm(
    _: Call, x: Value, weight: Value | None, bias: Value | None,
    batch: int, channels: int, _pixels: int, groups: int, eps: float,
) -> list[Value]:  # fmt: skip
    grouped = x.widened().reshape((batch, groups, channels // groups, *x.shape[2:]))
    normal, *statistics = _standardize(grouped, range(2, grouped.rank), eps)
    return [_affine(normal.reshape(x.shape), *_by_channel(x, weight, bias)), *statistics]


@lowers("_native_batch_norm_legit_no_training")
def _batch_norm(
    _: Call, x: Value, weight: Value | None, bias: Value | None,
    mean: Value, variance: Value, _momentum: float, eps: float,
) -> list[Value]:  # fmt: skip
    scale = _affine((variance.widened() + eps).apply("rsqrt"), weight, None)
    shift = _affine(mean.widened().apply("negate"), scale, bias)
    return [
        _affine(x.widened(), *_by_channel(x, scale, shift)),
        mean,
        (variance + eps).apply("rsqrt"),
    ]


@lowers("_native_batch_norm_legit.no_stats")
def _batch_norm_of_batch(
    _: Call, x: Value, weight: Value | None, bias: Value | None,
    _training: bool, _momentum: float, eps: float,
) -> list[Value]:  # fmt: skip
    normal, *statistics = _standardize(x.widened(), [0, *range(2, x.rank)], eps)
    return [_affine(normal, *_by_channel(x, weight, bias)), *statistics]

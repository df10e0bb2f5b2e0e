"""Reductions, normalizations and pooling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tpusim._torch.graph import Unsupported, Value, Window, concatenate
from tpusim._torch.registry import Call, lowers

Dims = Sequence[int] | int | None


def _dims(x: Value, dim: Dims) -> list[int]:
    return [dim] if isinstance(dim, int) else list(dim or range(x.rank))


def _count(x: Value, dims: Sequence[int]) -> int:
    return math.prod(x.shape[dim] for dim in dims if x.rank)


def _reduction(op: str) -> Callable[..., Value]:
    def lower(call: Call, x: Value, dim: Dims = None, *_args: Any, **_kwargs: Any) -> Value:
        values = x.to(torch.bool) if op in ("and", "or") else call.operand(x)
        return values.reduce(op, _dims(x, dim))

    return lower


lowers("sum", "sum.dim_IntList")(_reduction("add"))
lowers("prod", "prod.dim_int")(_reduction("multiply"))
lowers("amax", "max")(_reduction("maximum"))
lowers("amin", "min")(_reduction("minimum"))
lowers("any", "any.dim", "any.dims")(_reduction("or"))
lowers("all", "all.dim", "all.dims")(_reduction("and"))


def _average(x: Value, dims: Sequence[int]) -> Value:
    return x.reduce("add", dims) / _count(x, dims)


@lowers("mean", "mean.dim")
def _mean(call: Call, x: Value, dim: Dims = None, *_args: Any, **_kwargs: Any) -> Value:
    return _average(call.operand(x), _dims(x, dim))


@lowers("var.correction", "var_mean.correction")
def _variance(
    call: Call, x: Value, dim: Dims = None, correction: float | None = None, **_: Any
) -> list[Value]:
    x, dims = call.operand(x), _dims(x, dim)
    mean = _average(x, dims)
    centred = x - mean
    freedom = max(_count(x, dims) - (1 if correction is None else correction), 0)
    return [(centred * centred).reduce("add", dims) / freedom, mean]


def _extreme(op: str, x: Value, dim: int | None) -> list[Value]:
    """The extreme and its first index. NaN counts as more extreme than any number."""
    if dim is None or x.rank == 0:
        x, dim = x.reshape([math.prod(x.shape)]), 0
    extreme = x.reduce(op, [dim])
    found = x.compare("EQ", extreme).apply("or", x.compare("NE", x))
    positions = x.graph.iota(x.shape, x.axis(dim)).where(found, x.shape[dim])
    return [extreme, positions.reduce("minimum", [dim])]


def _register_extreme(name: str, op: str) -> None:
    lowers(f"{name}.dim")(lambda _, x, dim, *_args, **_kwargs: _extreme(op, x, dim))
    lowers(f"arg{name}")(lambda _, x, dim=None, *_args, **_kwargs: _extreme(op, x, dim)[1])


_register_extreme("max", "maximum")
_register_extreme("min", "minimum")


@lowers("cumsum")
def _cumsum(call: Call, x: Value, dim: int, **_: Any) -> Value:
    if math.prod(x.shape) <= 1:
        return x
    sizes = [extent if d == x.axis(dim) else 1 for d, extent in enumerate(x.shape)]
    ones = [1] * x.rank
    window = Window(sizes, ones, ones, [size - 1 for size in sizes], [0] * x.rank)
    return call.operand(x).reduce_window("add", window)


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
    mean = _average(x, dims)
    centred = x - mean
    scale = (_average(centred * centred, dims) + eps).apply("rsqrt")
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
) -> list[Value | None]:  # fmt: skip
    scale = _affine((variance.widened() + eps).apply("rsqrt"), weight, None)
    shift = _affine(mean.widened().apply("negate"), scale, bias)
    return [_affine(x.widened(), *_by_channel(x, scale, shift)), None, None]


@lowers("_native_batch_norm_legit.no_stats")
def _batch_norm_of_batch(
    _: Call, x: Value, weight: Value | None, bias: Value | None,
    _training: bool, _momentum: float, eps: float,
) -> list[Value]:  # fmt: skip
    normal, *statistics = _standardize(x.widened(), [0, *range(2, x.rank)], eps)
    return [_affine(normal, *_by_channel(x, weight, bias)), *statistics]


@lowers("_native_batch_norm_legit_functional")
def _batch_norm_in_training(*_: Any) -> None:
    raise Unsupported("batch norm is in training mode; call model.eval() before exporting")


def per_dimension(values: Sequence[int] | int, rank: int) -> list[int]:
    listed = [values] if isinstance(values, int) else list(values)
    return listed * rank if len(listed) == 1 else listed


def _pooling_window(
    call: Call, x: Value, rank: int, size: Sequence[int], stride: Sequence[int],
    padding: Sequence[int] | int, dilation: Sequence[int] | int,
) -> Window:  # fmt: skip
    """The high padding is whatever gives PyTorch's shape, which covers `ceil_mode`."""
    sizes, strides, low, dilations = (
        per_dimension(values, rank) for values in (size, stride or size, padding, dilation)
    )
    high = [
        (call.shape[i] - 1) * strides[i] + (sizes[i] - 1) * dilations[i] + 1 - x.shape[i] - low[i]
        for i in range(-rank, 0)
    ]
    return Window(sizes, strides, dilations, low, high)


def _register_pooling(rank: int) -> None:
    @lowers(f"max_pool{rank}d", f"max_pool{rank}d_with_indices")
    def _max_pool(
        call: Call, x: Value, size: Sequence[int], stride: Sequence[int] = (),
        padding: Sequence[int] | int = 0, dilation: Sequence[int] | int = 1, _ceil: bool = False,
    ) -> list[Value | None]:  # fmt: skip
        window = _pooling_window(call, x, rank, size, stride, padding, dilation)
        return [x.reduce_window("maximum", window), None]

    @lowers(f"avg_pool{rank}d")
    def _average_pool(
        call: Call, x: Value, size: Sequence[int], stride: Sequence[int] = (),
        padding: Sequence[int] | int = 0, _ceil: bool = False, count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Value:  # fmt: skip
        window = _pooling_window(call, x, rank, size, stride, padding, 1)
        total = x.widened().reduce_window("add", window)
        if divisor_override:
            return total / divisor_override
        for i in range(-rank, 0):
            margin = window.low[i] if count_include_pad else 0
            if window.low[i] <= margin and window.high[i] <= margin:
                total /= window.sizes[i]
                continue
            first = call.graph.iota([call.shape[i]], 0) * window.strides[i] - window.low[i]
            last = (first + window.sizes[i]).apply("minimum", x.shape[i] + margin)
            total /= (last - first.apply("maximum", -margin)).broadcast(total.shape, [x.axis(i)])
        return total

    @lowers(f"adaptive_avg_pool{rank}d", f"_adaptive_avg_pool{rank}d")
    def _adaptive_average_pool(call: Call, x: Value, _size: Sequence[int]) -> Value:
        x, dims = x.widened(), range(x.rank - rank, x.rank)
        if all(x.shape[dim] % call.shape[dim] == 0 for dim in dims):
            sizes = [x.shape[dim] // call.shape[dim] for dim in dims]
            window = Window(sizes, sizes, [1] * rank, [0] * rank, [0] * rank)
            return x.reduce_window("add", window) / math.prod(sizes)
        for dim in dims:
            extent, cells = x.shape[dim], call.shape[dim]
            spans = [(i * extent // cells, -(-(i + 1) * extent // cells)) for i in range(cells)]
            x = concatenate([_average(x.slice(dim, *span), [dim]) for span in spans], dim)
        return x


for _rank in (1, 2, 3):
    _register_pooling(_rank)

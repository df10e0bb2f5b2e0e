"""Pooling and its gradients."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tpusim._torch.graph import Shape, Value, Window, combiner_region, concatenate, identity_of
from tpusim._torch.indexing import put
from tpusim._torch.registry import Call, lowers
from tpusim._torch.taps import Taps, repeated, resampled

Sizes = Sequence[int] | int


def per_dimension(values: Sizes, rank: int) -> list[int]:
    listed = [values] if isinstance(values, int) else list(values)
    return listed * rank if len(listed) == 1 else listed


def _window(
    before: Shape, after: Shape, rank: int, size: Sizes, stride: Sizes, padding: Sizes,
    dilation: Sizes = 1,
) -> Window:  # fmt: skip
    """The high padding is whatever gives PyTorch's shape, which covers `ceil_mode`."""
    sizes, strides, low, dilations = (
        per_dimension(values, rank) for values in (size, stride or size, padding, dilation)
    )
    high = [
        (after[i] - 1) * strides[i] + (sizes[i] - 1) * dilations[i] + 1 - before[i] - low[i]
        for i in range(-rank, 0)
    ]
    return Window(sizes, strides, dilations, low, high)


def _positions_of_maxima(x: Value, window: Window) -> Value:
    """The first of equals, but the last NaN."""
    graph, plane = x.graph, x.shape[-len(window.sizes) :]
    positions = graph.iota([math.prod(plane)], 0).reshape(plane).broadcast(x.shape)

    def pick(a: Value, i: Value, b: Value, j: Value) -> list[Value]:
        wins = b.compare("GT", a) | b.is_nan() | (b.compare("EQ", a) & j.compare("LT", i))
        return [b.where(wins, a), j.where(wins, i)]

    inits = [x.like(identity_of("maximum", x.dtype)), positions.like(math.prod(plane))]
    window, dtypes = window.of_rank(x.rank), [x.dtype, positions.dtype]
    types = [(window.positions(x.shape), dtype) for dtype in dtypes]
    region = graph.region(dtypes * 2, pick)
    operands = [x, positions, *inits]
    return graph.emit_several("reduce_window", operands, types, window.properties(), region)[1]


def _to_maxima(gradient: Value, x: Value, window: Window, indices: Value) -> Value:
    graph, rank = x.graph, len(window.sizes)
    if max(window.dilations) > 1:
        planes = math.prod(x.shape[:-rank])
        flat = graph.full((planes, math.prod(x.shape[-rank:])), 0, x.dtype)
        shape = (planes, math.prod(indices.shape[-rank:]))
        where = {0: graph.iota(shape, 0), 1: indices.reshape(shape)}
        return put(flat, where, 0, gradient.reshape(shape), "add")
    select = graph.region([x.dtype] * 2, lambda a, b: [a.compare("GE", b) | a.is_nan()])
    regions = f"{select[:-1]}, {combiner_region('add', x.dtype)[2:]}"
    properties = window.of_rank(x.rank).properties()
    return graph.emit(
        "select_and_scatter", [x, gradient, x.like(0)], x.shape, x.dtype, properties, regions
    )


def _per_element(
    total: Value, before: Shape, window: Window, count_include_pad: bool, divisor: int | None
) -> Value:
    """Divides by the number of elements in each window."""
    if divisor:
        return total / divisor
    for i in range(-len(window.sizes), 0):
        margin = window.low[i] if count_include_pad else 0
        if window.low[i] <= margin and window.high[i] <= margin:
            total /= window.sizes[i]
            continue
        first = total.graph.iota([total.shape[i]], 0) * window.strides[i] - window.low[i]
        last = (first + window.sizes[i]).apply("minimum", before[i] + margin)
        total /= (last - first.apply("maximum", -margin)).broadcast(total.shape, [total.axis(i)])
    return total


def _spread(shares: Value, window: Window) -> Value:
    """Gives each element the sum of the windows that hold it."""
    window, ones, zeros = window.of_rank(shares.rank), [1] * shares.rank, [0] * shares.rank
    low, high = (
        [size - 1 - edge for size, edge in zip(window.sizes, edges, strict=True)]
        for edges in (window.low, window.high)
    )
    spaced = shares.pad(low, high, 0, [stride - 1 for stride in window.strides])
    return spaced.reduce_window("add", Window(window.sizes, ones, ones, zeros, zeros))


def _spans(extent: int, cells: int) -> list[tuple[int, int]]:
    return [(i * extent // cells, -(-(i + 1) * extent // cells)) for i in range(cells)]


def _adaptive_averages(extent: int, cells: int) -> Taps:
    first, end = np.array(_spans(extent, cells)).T[..., None]
    indices = first + np.arange((end - first).max())
    return Taps(
        extent, np.where(indices < end, indices, -1), np.ones(indices.shape) / (end - first)
    )


def _register(rank: int) -> None:
    @lowers(f"max_pool{rank}d", f"max_pool{rank}d_with_indices")
    def _max_pool(
        call: Call, x: Value, size: Sizes, stride: Sizes = (), padding: Sizes = 0,
        dilation: Sizes = 1, _ceil: bool = False,
    ) -> list[Value]:  # fmt: skip
        window = _window(x.shape, call.shape, rank, size, stride, padding, dilation)
        return [x.reduce_window("maximum", window), _positions_of_maxima(x, window)]

    @lowers(f"max_pool{rank}d_with_indices_backward")
    def _max_pool_gradient(_: Call, gradient: Value, x: Value, *rest: Any) -> Value:
        window = _window(x.shape, gradient.shape, rank, *rest[:4])
        return _to_maxima(gradient, x, window, rest[-1])

    @lowers(f"avg_pool{rank}d")
    def _average_pool(
        call: Call, x: Value, size: Sizes, stride: Sizes = (), padding: Sizes = 0,
        _ceil: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
    ) -> Value:  # fmt: skip
        window = _window(x.shape, call.shape, rank, size, stride, padding)
        total = x.widened().reduce_window("add", window)
        return _per_element(total, x.shape, window, count_include_pad, divisor_override)

    @lowers(f"avg_pool{rank}d_backward")
    def _average_pool_gradient(_: Call, gradient: Value, x: Value, *rest: Any) -> Value:
        window = _window(x.shape, gradient.shape, rank, *rest[:3])
        return _spread(_per_element(gradient.widened(), x.shape, window, *rest[-2:]), window)

    @lowers(f"adaptive_avg_pool{rank}d", f"_adaptive_avg_pool{rank}d")
    def _adaptive_average_pool(call: Call, x: Value, _size: Sizes) -> Value:
        dims = range(x.rank - rank, x.rank)
        if all(x.shape[dim] % call.shape[dim] == 0 for dim in dims):
            sizes = [x.shape[dim] // call.shape[dim] for dim in dims]
            window = Window(sizes, sizes, [1] * rank, [0] * rank, [0] * rank)
            return x.widened().reduce_window("add", window) / math.prod(sizes)
        changed = [dim for dim in dims if x.shape[dim] != call.shape[dim]]
        return resampled(x, {d: _adaptive_averages(x.shape[d], call.shape[d]) for d in changed})

    @lowers(f"_adaptive_avg_pool{rank}d_backward")
    def _adaptive_average_pool_gradient(_: Call, gradient: Value, x: Value) -> Value:
        sizes = {
            d: (x.shape[d], cells) for d, cells in enumerate(gradient.shape) if cells != x.shape[d]
        }
        if any(cells == 0 for _, cells in sizes.values()):
            return x.graph.full(x.shape, 0, x.dtype)
        if all(extent % cells == 0 for extent, cells in sizes.values()):
            times = {dim: extent // cells for dim, (extent, cells) in sizes.items()}
            return repeated((gradient.widened() / math.prod(times.values())).to(x.dtype), times)
        return resampled(
            gradient, {d: _adaptive_averages(*n).transposed() for d, n in sizes.items()}
        )

    @lowers(f"adaptive_max_pool{rank}d")
    def _adaptive_max_pool(call: Call, x: Value, _size: Sizes) -> list[Value]:
        plane = x.shape[-rank:]
        positions = call.graph.iota([math.prod(plane)], 0).reshape(plane).broadcast(x.shape)
        for dim in range(x.rank - rank, x.rank):
            maxima, firsts = [], []
            for span in _spans(x.shape[dim], call.shape[dim]):
                part, places = x.slice(dim, *span), positions.slice(dim, *span)
                maxima.append(part.reduce("maximum", [dim]))
                found = part.compare("EQ", maxima[-1]) | part.is_nan()
                firsts.append(places.where(found, math.prod(plane)).reduce("minimum", [dim]))
            x, positions = concatenate(maxima, dim), concatenate(firsts, dim)
        return [x, positions]


for _rank in (1, 2, 3):
    _register(_rank)

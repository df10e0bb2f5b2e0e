"""Operators that repeat a tensor's edges, cut it into overlapping windows, or add those up.

Nearly all are slices, pads and gathers at evenly spaced indices, which tpuc turns into views.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tpusim._torch.graph import Value, concatenate
from tpusim._torch.indexing import take
from tpusim._torch.movement import constant_pad
from tpusim._torch.pooling import per_dimension
from tpusim._torch.registry import Call, lowers
from tpusim._torch.taps import Taps, resampled

# About as many inputs as tpuc fuses into one kernel.
_MOST_TERMS = 12


def _padded(x: Value, edges: Mapping[int, tuple[int, int]]) -> Value:
    """With zeros. Negative edges cut."""
    low, high = zip(*(edges.get(dim, (0, 0)) for dim in range(x.rank)), strict=True)
    return x.pad(low, high, 0) if any(low + high) else x


def _edges(x: Value, padding: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """The last dimensions, the last one first, each with its low and its high padding."""
    return zip(reversed(range(x.rank)), padding[::2], padding[1::2], strict=False)


def _reflected(x: Value, dim: int, low: int, high: int) -> list[Value]:
    last = x.shape[dim] - 1
    return [x.slice(dim, *span).reverse([dim]) for span in [(1, low + 1), (last - high, last)]]


def _replicated(x: Value, dim: int, low: int, high: int) -> list[Value]:
    return [
        x.slice(dim, at, at + 1).broadcast((*x.shape[:dim], count, *x.shape[dim + 1 :]))
        for at, count in [(0, low), (x.shape[dim] - 1, high)]
    ]


def _wrapped(x: Value, dim: int, low: int, high: int) -> list[Value]:
    return [x.slice(dim, x.shape[dim] - low, x.shape[dim]), x.slice(dim, 0, high)]


def _joined(parts: Sequence[Value], dim: int) -> Value:
    return concatenate([part for part in parts if part.shape[dim]], dim)


def _extended(x: Value, padding: Sequence[int], margins_of: Callable[..., list[Value]]) -> Value:
    """Circular padding cuts at a negative edge first, and the other kinds last."""
    for dim, low, high in _edges(x, padding):
        cuts = {dim: (min(low, 0), min(high, 0))}
        x = _padded(x, cuts) if margins_of is _wrapped else x
        before, after = margins_of(x, dim, max(low, 0), max(high, 0))
        x = _joined([before, x, after], dim)
        x = x if margins_of is _wrapped else _padded(x, cuts)
    return x


def _at_every_rank(name: str) -> list[str]:
    return [name.format(rank) for rank in (1, 2, 3)]


lowers(*_at_every_rank("reflection_pad{}d"))(lambda _, x, pad: _extended(x, pad, _reflected))
lowers(*_at_every_rank("replication_pad{}d"))(lambda _, x, pad: _extended(x, pad, _replicated))


@lowers(*_at_every_rank("reflection_pad{}d_backward"))
def _reflection_gradient(_: Call, gradient: Value, x: Value, padding: Sequence[int]) -> Value:
    maps = {}
    for dim, low, high in _edges(x, padding):
        last = x.shape[dim] - 1
        sources = last - np.abs(last - np.abs(np.arange(-low, last + 1 + high)))
        maps[dim] = Taps(last + 1, sources[:, None]).transposed()
    return resampled(gradient, maps)


@lowers(*_at_every_rank("replication_pad{}d_backward"))
def _replication_gradient(_: Call, gradient: Value, x: Value, padding: Sequence[int]) -> Value:
    """Each margin is summed into the element at its edge."""
    for dim, low, high in _edges(x, padding):
        gradient = _padded(gradient, {dim: (-min(low, 0), -min(high, 0))})
        first, end = max(low, 0), max(low, 0) + x.shape[dim]
        total = gradient.slice(dim, first, end).widened()
        for edge, span in [(0, (0, first)), (x.shape[dim] - 1, (end, gradient.shape[dim]))]:
            if span[0] < span[1]:
                margin = gradient.slice(dim, *span).widened().reduce("add", [dim])
                total += margin.where(x.graph.iota(total.shape, dim).compare("EQ", edge), 0)
        gradient = total.to(x.dtype)
    return gradient


@lowers("pad")
def _pad(
    call: Call, x: Value, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Value:
    if mode == "constant":
        return constant_pad(call, x, pad, value or 0)
    return _extended(
        x, pad, {"reflect": _reflected, "replicate": _replicated, "circular": _wrapped}[mode]
    )


@lowers("roll")
def _roll(_: Call, x: Value, shifts: Sequence[int], dims: Sequence[int] = ()) -> Value:
    x = x if dims else x.reshape([math.prod(x.shape)])
    for shift, dim in zip(shifts, map(x.axis, dims or [0]), strict=True):
        extent = x.shape[dim]
        x = _joined([x.slice(dim, -shift % extent, extent), x.slice(dim, 0, -shift % extent)], dim)
    return x


class _Sliding(NamedTuple):
    """Windows along a dimension of `extent`. The first starts `padding` before that."""

    extent: int
    size: int
    stride: int
    dilation: int = 1
    padding: int = 0

    def positions(self) -> int:
        reach = (self.size - 1) * self.dilation + 1
        return (self.extent + 2 * self.padding - reach) // self.stride + 1

    def pieces(self) -> list[tuple[int, int]]:
        """Cuts a window into runs of taps that lie within one period of `stride` elements."""
        run = self.stride if self.dilation == 1 else 1
        return [(first, min(first + run, self.size)) for first in range(0, self.size, run)]


def _slidings(plane: Sequence[int], *options: Sequence[int]) -> list[_Sliding]:
    sizes, dilations, paddings, strides = (per_dimension(values, 2) for values in options)
    return list(map(_Sliding, plane, sizes, strides, dilations, paddings))


@lowers("im2col")
def _to_columns(call: Call, x: Value, *options: Sequence[int]) -> Value:
    slidings = dict(enumerate(_slidings(x.shape[-2:], *options), x.rank - 2))
    shape = [s.size for s in slidings.values()] + [s.positions() for s in slidings.values()]
    indices = {
        dim: call.graph.iota(shape, i) * s.dilation + call.graph.iota(shape, i + 2) * s.stride
        for i, (dim, s) in enumerate(slidings.items())
    }
    x = _padded(x, {dim: (s.padding, s.padding) for dim, s in slidings.items()})
    return take(x, indices, x.rank - 2)


def _overlapped(windows: Value, slidings: Mapping[int, _Sliding]) -> Value:
    """Adds up windows. Each key is a dimension that counts them, and the next one runs along each.

    The result has whole periods of `stride` elements in those two dimensions. Each piece of a
    window falls into one period, so all windows' pieces of one number are one shifted term:

        window 0   a b | c
        window 1         d e | f       =   (a b | d e | 0 0) + (0 0 | c 0 | f 0)
    """
    terms = []
    for pieces in itertools.product(*(sliding.pieces() for sliding in slidings.values())):
        term, edges = windows, {}
        for (dim, sliding), (first, end) in zip(slidings.items(), pieces, strict=True):
            period, place = divmod(first * sliding.dilation, sliding.stride)
            period -= sliding.padding // sliding.stride
            periods = -(-(sliding.extent + sliding.padding % sliding.stride) // sliding.stride)
            term = term.slice(dim + 1, first, end)
            edges[dim] = (period, periods - period - term.shape[dim])
            edges[dim + 1] = (place, sliding.stride - place - (end - first))
        terms.append(_padded(term, edges))
    return functools.reduce(operator.add, terms[1:], terms[0].widened() if terms[1:] else terms[0])


def _folded(windows: Value, slidings: Mapping[int, _Sliding]) -> Value:
    """Like `_overlapped`, but each pair of dimensions becomes one of the sliding's extent."""
    if math.prod(len(sliding.pieces()) for sliding in slidings.values()) <= _MOST_TERMS:
        total = _overlapped(windows, slidings)
    else:
        total = windows
        for dim, sliding in slidings.items():
            total = _overlapped(total, {dim: sliding})
    for dim, sliding in reversed(list(slidings.items())):
        first = sliding.padding % sliding.stride
        total = total.reshape(
            (*total.shape[:dim], math.prod(total.shape[dim : dim + 2]), *total.shape[dim + 2 :])
        )
        total = total.slice(dim, first, first + sliding.extent)
    return total


@lowers("col2im")
def _from_columns(
    call: Call, columns: Value, _size: Sequence[int], *options: Sequence[int]
) -> Value:
    down, across = _slidings(call.shape[-2:], *options)
    shape = (
        math.prod(call.shape[:-2]),
        down.size,
        across.size,
        down.positions(),
        across.positions(),
    )
    return _folded(columns.reshape(shape).permute([0, 3, 1, 4, 2]), {1: down, 3: across})


@lowers("unfold_backward")
def _unfold_gradient(
    call: Call, gradient: Value, _shape: Sequence[int], dim: int, size: int, step: int
) -> Value:
    if 0 in gradient.shape:
        return call.graph.full(call.shape, 0, call.dtype)
    if not call.shape:
        return gradient
    dim, last = dim % len(call.shape), gradient.rank - 1
    windows = gradient.permute([*range(dim + 1), last, *range(dim + 1, last)])
    return _folded(windows, {dim: _Sliding(call.shape[dim], size, step)})

"""Reads and writes a tensor's elements by an offset and strides."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch

from tpusim._torch.graph import Shape, Value, array
from tpusim._torch.indexing import put, take
from tpusim._torch.registry import Call, lowers


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int

    @staticmethod
    def of(tensor: torch.Tensor) -> "Layout":
        return Layout(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    def moving_dims(self) -> list[int]:
        """Those that reach other elements, outermost first."""
        dims = [d for d, n in enumerate(self.shape) if n > 1 and self.strides[d] > 0]
        return sorted(dims, key=lambda dim: -self.strides[dim])

    def span(self, dims: Sequence[int] | None = None) -> int:
        dims = range(len(self.shape)) if dims is None else dims
        return 1 + sum((self.shape[dim] - 1) * self.strides[dim] for dim in dims)

    def dense_order(self) -> list[int] | None:
        """Its dimensions as they lie in memory, if that has no gap and no overlap."""
        order, size = sorted(range(len(self.shape)), key=lambda dim: -self.strides[dim]), 1
        for dim in reversed(order):
            if self.shape[dim] > 1 and self.strides[dim] != size:
                return None
            size *= self.shape[dim]
        moving = iter(dim for dim in order if self.shape[dim] > 1)
        return [next(moving) if n > 1 else dim for dim, n in enumerate(self.shape)]


def _as_slice(count: int, layout: Layout) -> list[tuple[int, range]] | None:
    """A shape for `count` elements of which the layout is a slice, with that slice's ranges."""
    dims, offset, axes = layout.moving_dims(), layout.offset, []
    for i, dim in enumerate(dims):
        row = math.gcd(count, layout.strides[dim])
        (start, offset), step = divmod(offset, row), layout.strides[dim] // row
        if offset + layout.span(dims[i + 1 :]) > row:
            return None
        axes.append((count // row, range(start, start + (layout.shape[dim] - 1) * step + 1, step)))
        count = row
    return [*axes, (count, range(offset, offset + 1))]


def _positions(whole: Value, layout: Layout) -> Value:
    positions = whole.graph.full(layout.shape, layout.offset, torch.int64)
    for dim in layout.moving_dims():
        positions += whole.graph.iota(layout.shape, dim, torch.int64) * layout.strides[dim]
    return positions


def _gather_strided(flat: Value, layout: Layout) -> Value:
    """Contiguous rows move as a whole, even if they overlap, as the frames of a signal do."""
    if layout.strides[-1] != 1:
        return take(flat, {0: _positions(flat, layout)}, 0)
    starts = _positions(flat, layout._replace(shape=(*layout.shape[:-1], 1)))
    last = starts.rank - 1
    properties = (
        f"dimension_numbers = #stablehlo.gather<offset_dims = [{last}], start_index_map = [0], "
        f"index_vector_dim = {last}>, slice_sizes = {array(layout.shape[-1:])}"
    )
    return flat.graph.emit("gather", [flat, starts], layout.shape, flat.dtype, properties)


def read_strided(whole: Value, layout: Layout) -> Value:
    count, dims = math.prod(whole.shape), layout.moving_dims()
    axes = _as_slice(count, layout)
    if axes is None:
        return _gather_strided(whole.reshape([count]), layout)
    part = whole.reshape([extent for extent, _ in axes])
    for axis, (_, taken) in enumerate(axes):
        part = part.slice(axis, taken.start, taken.stop, taken.step)
    part = part.reshape([layout.shape[dim] for dim in dims])
    part = part.permute([dims.index(dim) for dim in sorted(dims)])
    if math.prod(part.shape) == math.prod(layout.shape):
        return part.reshape(layout.shape)
    return part.broadcast(layout.shape, sorted(dims))


def write_strided(whole: Value, layout: Layout, values: Value) -> Value:
    """The layout must not overlap itself."""
    count, dims = math.prod(whole.shape), layout.moving_dims()
    axes = _as_slice(count, layout)
    if axes is None or any(taken.step > 1 for _, taken in axes):
        positions = {0: _positions(whole, layout)}
        return put(whole.reshape([count]), positions, 0, values, "replace").reshape(whole.shape)
    part = values.reshape([layout.shape[dim] for dim in sorted(dims)])
    part = part.permute([sorted(dims).index(dim) for dim in dims])
    part = part.reshape([len(taken) for _, taken in axes])
    rows = whole.reshape([extent for extent, _ in axes])
    return rows.update(part, [taken.start for _, taken in axes]).reshape(whole.shape)


@lowers("unfold")
def _unfold(call: Call, x: Value, dim: int, size: int, step: int) -> Value:
    strides = [math.prod(x.shape[d + 1 :]) for d in range(x.rank)] or [1]
    strides.append(strides[x.axis(dim)])
    strides[x.axis(dim)] *= step
    return read_strided(x, Layout(call.shape, tuple(strides[-len(call.shape) :]), 0))


def as_type(whole: Value, dtype: torch.dtype) -> Value:
    """The same bytes, as elements of another type."""
    return whole if whole.dtype == dtype else whole.reshape([math.prod(whole.shape)]).bitcast(dtype)

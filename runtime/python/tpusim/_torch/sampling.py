"""`grid_sample` and its gradients. Each point of the grid is a weighted sum of a few pixels."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import torch

from tpusim._torch.graph import Value, concatenate
from tpusim._torch.indexing import put, take
from tpusim._torch.registry import Call, lowers
from tpusim._torch.resizing import cubic_weight
from tpusim._torch.taps import sum_of_taps

# PyTorch's numbers for the modes of interpolation, and for those of padding.
_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_TAPS = {_LINEAR: 2, _NEAREST: 1, _CUBIC: 4}
_CUBIC_A = -0.75


def _brought_inside(
    place: Value, extent: int, padding: int, align_corners: bool
) -> tuple[Value, Value]:
    """Applies the padding to a coordinate. Gives the derivative of that too."""
    slope = place.like(1)
    if padding == _REFLECTION and extent > 1:
        edge, span = (0, extent - 1) if align_corners else (-0.5, extent)
        distance = (place - edge).apply("abs").apply("remainder", 2 * span)
        goes_up = distance.compare("LT", span)
        slope = slope.where(place.compare("GE", edge).compare("EQ", goes_up), -1)
        place = distance.where(goes_up, place.like(2 * span) - distance) + edge
    if padding != _ZEROS:
        is_above = place.compare("GT", 0)
        slope = slope.where(is_above & place.compare("LT", extent - 1), 0)
        place = place.where(is_above, 0).apply("minimum", extent - 1)
    return place, slope


class _Neighbours(NamedTuple):
    """The taps of each point along one dimension."""

    places: Value
    weights: Value
    slopes: Value
    """The derivatives of the weights by the grid's coordinate."""

    @staticmethod
    def of(
        coordinate: Value, tap: Value, extent: int, mode: int, padding: int, align_corners: bool
    ) -> "_Neighbours":
        scale = (extent - align_corners) / 2
        place, slope = (coordinate + 1) * scale - (0 if align_corners else 0.5), tap.like(1)
        if mode != _CUBIC:
            place, slope = _brought_inside(place, extent, padding, align_corners)
        if mode == _NEAREST:
            return _Neighbours(place.apply("round_nearest_even"), tap.like(1), tap.like(0))
        first, offset = place.apply("floor"), tap - (_TAPS[mode] // 2 - 1)
        distance = (place - first - offset).apply("abs")
        slope = (slope * scale).where(offset.compare("GT", 0), slope * -scale)
        if mode == _LINEAR:
            return _Neighbours(first + offset, tap.like(1) - distance, slope)
        is_near, a = (offset - 0.5).apply("abs").compare("LT", 1), _CUBIC_A
        near, far = cubic_weight(distance, a)
        near_fall = (distance * (-3 * (a + 2)) + 2 * (a + 3)) * distance
        far_fall = (distance * (-3 * a) + 10 * a) * distance - 8 * a
        places, _ = _brought_inside(first + offset, extent, padding, align_corners)
        return _Neighbours(
            places, near.where(is_near, far), near_fall.where(is_near, far_fall) * slope
        )


class _Sampling:
    """The taps of all points, in tensors of the shape [batch, 1, point, tap]."""

    def __init__(self, x: Value, grid: Value, mode: int, padding: int, align_corners: bool) -> None:
        batch, channels, *extents = x.shape
        rank, points = len(extents), math.prod(grid.shape[1:-1])
        self.pixels = x.reshape((batch, channels, math.prod(extents)))
        self._apart = (batch, 1, points, *[_TAPS[mode]] * rank)
        grid = grid.reshape((batch, points, rank))
        self._dims = []
        index, is_inside = x.graph.full((), 0, torch.int32), x.graph.full((), True, torch.bool)
        for dim, extent in enumerate(extents):
            # The grid lists its coordinates from the last dimension on.
            coordinate = grid.slice(2, rank - dim - 1, rank - dim).widened()
            coordinate = coordinate.reshape((batch, 1, points, *[1] * rank))
            tap = x.graph.iota(self._apart, 3 + dim, torch.float32)
            self._dims.append(_Neighbours.of(coordinate, tap, extent, mode, padding, align_corners))
            places = self._dims[-1].places
            is_inside &= places.compare("GE", 0) & places.compare("LT", extent)
            index = index * extent + places
        self.is_inside = self._joined(is_inside)
        self.indices = self._joined(index.where(is_inside, 0)).reshape(
            (batch, points, _TAPS[mode] ** rank)
        )

    def _joined(self, table: Value) -> Value:
        return table.broadcast(self._apart).reshape((*self._apart[:3], math.prod(self._apart[3:])))

    def weights(self, derived_dim: int | None = None) -> Value:
        factors = (n.slopes if d == derived_dim else n.weights for d, n in enumerate(self._dims))
        return self._joined(functools.reduce(operator.mul, factors))

    def sampled(self, derived_dim: int | None = None) -> Value:
        """[batch, channel, point], or its derivative along one dimension."""
        gathered = take(self.pixels, {2: self.indices}, 2, batched=True)
        return sum_of_taps(gathered, 3, self.is_inside, self.weights(derived_dim))


@lowers("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def _sample(_: Call, x: Value, grid: Value, mode: int, padding: int, align_corners: bool) -> Value:
    return _Sampling(x, grid, mode, padding, align_corners).sampled()


@lowers("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def _sample_gradients(
    call: Call, gradient: Value, x: Value, grid: Value, mode: int, padding: int,
    align_corners: bool, _wanted: Sequence[bool],
) -> list[Value]:  # fmt: skip
    sampling = _Sampling(x, grid, mode, padding, align_corners)
    batch, points, _ = sampling.indices.shape
    gradient = gradient.widened().reshape((batch, x.shape[1], points))
    shares = gradient.reshape((*gradient.shape, 1)) * sampling.weights()
    zeros = call.graph.full(sampling.pixels.shape, 0, torch.float32)
    by_input = put(
        zeros, {2: sampling.indices}, 2, shares.where(sampling.is_inside, 0), "add", batched=True
    )
    if mode == _NEAREST:
        return [by_input, call.graph.full(grid.shape, 0, grid.dtype)]
    by_coordinate = [
        (sampling.sampled(dim) * gradient).reduce("add", [1]).reshape((batch, points, 1))
        for dim in reversed(range(x.rank - 2))
    ]
    return [by_input, concatenate(by_coordinate, 2)]

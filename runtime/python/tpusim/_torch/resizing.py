"""Interpolation and its gradients, with the indices and weights of PyTorch's CPU kernels."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tpusim._torch.graph import Value
from tpusim._torch.registry import Call, lowers
from tpusim._torch.taps import Taps, resampled

Reals = NDArray[np.floating]


class Axis(NamedTuple):
    """A dimension that goes from `length` to `size` elements. Positions are computed in `real`."""

    length: int
    size: int
    scale: float | None
    align_corners: bool
    real: type[np.floating]

    def step(self) -> Any:
        """How far apart the results lie in the input."""
        if self.align_corners:
            return self.real(self.length - 1) / self.real(self.size - 1 or math.inf)
        return self.real(1 / self.scale if self.scale else self.length / self.size)

    def positions(self, offset: float) -> Reals:
        """A column, with the place in the input of `offset` beyond the start of each result."""
        places: Reals = (np.arange(self.size, dtype=self.real)[:, None] + offset) * self.step()
        return places

    def centres(self) -> Reals:
        return self.positions(0) if self.align_corners else self.positions(0.5) - 0.5

    def taps(self, indices: Reals, weights: Reals | None = None) -> Taps:
        return Taps(self.length, indices.astype(np.int64).clip(0, self.length - 1), weights)

    def unchanged(self) -> Taps:
        return Taps(self.length, np.arange(self.length)[:, None])


def _nearest(axis: Axis) -> Taps:
    return axis.taps(axis.positions(0))


def _nearest_with_short_cuts(axis: Axis) -> Taps:
    """Some kernels ignore the scale of a dimension that keeps or doubles its size."""
    is_plain = axis.size in (axis.length, 2 * axis.length)
    return _nearest(axis._replace(scale=None) if is_plain else axis)


def _nearest_exact(axis: Axis) -> Taps:
    return axis.taps(axis.positions(0.5))


def _linear(axis: Axis) -> Taps:
    if axis.size == axis.length:
        return axis.unchanged()
    centres = axis.centres().clip(0)
    first = np.floor(centres).clip(max=axis.length - 1)
    later = (centres - first).clip(0, 1)
    return axis.taps(first + np.arange(2), np.hstack([1 - later, later]))


def cubic_weight(distance: Any, a: float) -> tuple[Any, Any]:
    """Keys's cubic, for a distance of up to 1 and for one of up to 2. It takes any tensors."""
    near = (distance * (a + 2) - (a + 3)) * distance * distance + 1
    return near, ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a


def _cubic_filter(distance: Reals, a: float = -0.5) -> Reals:
    weights: Reals = np.select([distance < 1, distance < 2], cubic_weight(distance, a))
    return weights


def _cubic(axis: Axis) -> Taps:
    centres, offsets = axis.centres(), np.arange(-1, 3, dtype=axis.real)
    first = np.floor(centres).clip(max=axis.length - 1)
    distances = np.abs((centres - first).clip(0, 1) - offsets)
    return axis.taps(first + offsets, _cubic_filter(distances, -0.75))


def _antialiased(radius: int, weight_at: Callable[[Reals], Reals]) -> Callable[[Axis], Taps]:
    """The filter widens by the factor by which the image shrinks, and is cut off at the edges."""

    def taps(axis: Axis) -> Taps:
        if axis.size == axis.length:
            return axis.unchanged()
        width, centres = max(axis.step(), 1), axis.positions(0.5)
        first = (centres - radius * width + 0.5).astype(np.int64).clip(0)
        end = (centres + radius * width + 0.5).astype(np.int64).clip(max=axis.length)
        indices = first + np.arange((end - first).max())
        distances = np.abs((indices.astype(axis.real) - centres + 0.5) / width)
        weights = np.where(indices < end, weight_at(distances), 0)
        totals = weights.sum(1, keepdims=True)
        weights /= np.where(totals == 0, 1, totals)
        return Taps(axis.length, np.where(indices < end, indices, -1), weights)

    return taps


_MODES: dict[str, Callable[[Axis], Taps]] = {
    **{f"upsample_nearest{rank}d": _nearest for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": _nearest_exact for rank in (1, 2, 3)},
    **{f"upsample_{name}": _linear for name in ("linear1d", "bilinear2d", "trilinear3d")},
    "upsample_bicubic2d": _cubic,
    "_upsample_bilinear2d_aa": _antialiased(1, lambda distance: (1 - distance).clip(0)),
    "_upsample_bicubic2d_aa": _antialiased(2, _cubic_filter),
    "_upsample_lanczos2d_aa": _antialiased(3, lambda d: np.sinc(d) * np.sinc(d / 3) * (d < 3)),
}


def _in_fixed_point(taps: Taps) -> Taps:
    """Rounds the weights to as many binary places as 16 bits hold. f32 sums such taps exactly."""
    taps = Taps.of_entries(taps.length, taps.count, *taps.entries())
    assert taps.weights is not None
    largest = taps.weights.max()
    unit = 2 ** next((n for n in range(22) if largest * 2 ** (n + 1) + 0.5 >= 2**15), 22)
    whole = np.trunc(taps.weights * unit + np.copysign(0.5, taps.weights))
    return Taps(taps.length, taps.indices, whole / unit)


def _resized_pixels(x: Value, maps: dict[int, Taps]) -> Value:
    """uint8 is resized from its last dimension on, and is rounded after each."""
    for dim, taps in reversed(maps.items()):
        if taps.count != taps.length:
            total = _in_fixed_point(taps).applied(x, dim) + 0.5
            x = total.apply("maximum", 0).apply("minimum", 255).to(x.dtype)
    return x


def _register(name: str, taps_of: Callable[[Axis], Taps]) -> None:
    is_smooth = "nearest" not in name

    def axes_of(
        before: Sequence[int], after: Sequence[int], options: Sequence[Any], real: Any = np.float32
    ) -> dict[int, Axis]:
        """`options` are `align_corners`, unless the mode is a nearest one, and then the scales."""
        align_corners, *scales = options if is_smooth else (False, *options)
        rows = zip(before[2:], after[2:], [*scales, None, None, None], strict=False)
        return {dim: Axis(*row, align_corners, real) for dim, row in enumerate(rows, 2)}

    @lowers(name)
    def resize(call: Call, x: Value, size: Sequence[int], *options: Any) -> Value:
        has_pixels = is_smooth and not x.dtype.is_floating_point
        axes = axes_of(x.shape, call.shape, options, np.float64 if has_pixels else np.float32)
        method = taps_of
        if taps_of is _nearest and _takes_short_cuts(call, size):
            method = _nearest_with_short_cuts
        maps = {dim: method(axis) for dim, axis in axes.items()}
        return _resized_pixels(x, maps) if has_pixels else resampled(x, maps)

    @lowers(f"{name}.vec")
    def resize_by_size_or_scales(call: Call, x: Value, _size: Any, *options: Any) -> Value:
        return resize(call, x, call.shape[2:], *options[:-1], *(options[-1] or ()))

    @lowers(f"{name}_backward")
    def gradient_of(call: Call, gradient: Value, _size: Any, _shape: Any, *options: Any) -> Value:
        if taps_of is _cubic and gradient.shape == call.shape:
            return gradient
        method = _nearest_with_short_cuts if taps_of is _nearest else taps_of
        axes = axes_of(call.shape, gradient.shape, options)
        return resampled(gradient, {dim: method(axis).transposed() for dim, axis in axes.items()})


def _takes_short_cuts(call: Call, size: Sequence[int]) -> bool:
    """Of the CPU's two nearest kernels only one takes short cuts. This is how it chooses."""
    is_packed = len(size) > 1 and call.is_channels_last and call.shape[1] > 3
    return is_packed or (len(size) == 2 and sum(size) <= 128)


for _name, _taps_of in _MODES.items():
    _register(_name, _taps_of)

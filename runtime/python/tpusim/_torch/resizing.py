"""Interpolation where PyTorch's decompositions differ from its kernels, and its gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from tpusim._torch.registry import REWRITES, rewrites

Scales = Sequence[float | None]


def _without_short_cuts(
    before: Sequence[int], after: Sequence[int], scales: Scales, factors: Sequence[int]
) -> list[float | None]:
    """The kernels ignore the scale of a dimension whose size changes by one of these factors."""
    rows = zip(before[2:], after, [*scales, *[None] * 3], strict=False)
    return [None if any(m == f * n for f in factors) else scale for n, m, scale in rows]


def _nearest_factors(x: Tensor, size: Sequence[int]) -> Sequence[int]:
    """Of the CPU's two kernels only one takes short cuts. This is how it chooses that one."""
    formats = {2: torch.channels_last, 3: torch.channels_last_3d}
    is_packed = (
        len(size) > 1 and x.is_contiguous(memory_format=formats[len(size)]) and x.shape[1] > 3
    )
    return (1, 2) if is_packed or (len(size) == 2 and sum(size) <= 128) else ()


def _repeats(before: Sequence[int], after: Sequence[int], scales: Scales) -> list[int] | None:
    """How often nearest resizing repeats each element, if that is exact in its arithmetic."""
    counts = [m // max(n, 1) for n, m in zip(before[2:], after, strict=True)]
    rows = zip(before[2:], after, counts, scales, strict=True)
    is_exact = all(
        m == n * count and count.bit_count() == 1 and scale in (None, count)
        for n, m, count, scale in rows
    )
    return counts if is_exact else None


def _interleaved(shape: Sequence[int], counts: Sequence[int]) -> list[int]:
    return [*shape[:2], *(n for pair in zip(shape[2:], counts, strict=True) for n in pair)]


def _register(name: str, factors: Callable[[Tensor, Sequence[int]], Sequence[int]]) -> None:
    packet = getattr(torch.ops.aten, name)
    flags = 0 if "nearest" in name else 1
    decomposition = decomposition_table[packet.default]

    def by_size(x: Tensor, size: Sequence[int], *rest: Any) -> Any:
        scales = _without_short_cuts(x.shape, size, rest[flags:], factors(x, size))
        if "nearest" in name and (counts := _repeats(x.shape, size, scales)):
            spread = x.reshape(_interleaved(x.shape, [1] * len(counts)))
            return spread.expand(_interleaved(x.shape, counts)).reshape(*x.shape[:2], *size)
        return decomposition(x, size, *rest[:flags], *scales)

    def by_size_or_scales(x: Tensor, size: Sequence[int] | None, *rest: Any) -> Any:
        scales = rest[flags] or ()
        size = size or [int(n * scale) for n, scale in zip(x.shape[2:], scales, strict=True)]
        return by_size(x, size, *rest[:flags], *scales)

    REWRITES.update({packet.default: by_size, packet.vec: by_size_or_scales})


for _name in ("nearest2d", "nearest3d"):
    _register(f"upsample_{_name}", _nearest_factors)
for _name in ("linear1d", "bilinear2d", "trilinear3d"):
    _register(f"upsample_{_name}", lambda *_: (1,))


def _gathered_back(gradient: Tensor, dim: int, sources: Tensor, extent: int) -> Tensor:
    """The gradient of reading `sources` along a dimension, clamped to its extent."""
    total = gradient.new_zeros(*gradient.shape[:dim], extent, *gradient.shape[dim + 1 :])
    return total.index_add(dim, sources.long().clamp(0, extent - 1), gradient)


def _positions(gradient: Tensor, dim: int) -> Tensor:
    return torch.arange(gradient.shape[dim], device=gradient.device)


@rewrites(*(f"upsample_nearest{rank}d_backward" for rank in (1, 2, 3)))
def _nearest_gradient(gradient: Tensor, size: Any, shape: Sequence[int], *scales: Any) -> Tensor:
    used = _without_short_cuts(shape, size, scales, (1, 2))
    if counts := _repeats(shape, size, used):
        return gradient.reshape(_interleaved(shape, counts)).sum(
            list(range(3, 2 * len(shape) - 2, 2))
        )
    for dim, scale in enumerate(used, 2):
        step = 1 / scale if scale else shape[dim] / gradient.shape[dim]
        gradient = _gathered_back(gradient, dim, _positions(gradient, dim) * step, shape[dim])
    return gradient


@rewrites(
    "upsample_linear1d_backward", "upsample_bilinear2d_backward", "upsample_trilinear3d_backward"
)
def _linear_gradient(
    gradient: Tensor, size: Any, shape: Sequence[int], align_corners: bool, *scales: Any
) -> Tensor:
    for dim, scale in enumerate(_without_short_cuts(shape, size, scales, (1,)), 2):
        extent, count, index = shape[dim], gradient.shape[dim], _positions(gradient, dim)
        if align_corners:
            source = index * ((extent - 1) / max(count - 1, 1))
        else:
            source = ((index + 0.5) * (1 / scale if scale else extent / count) - 0.5).clamp(min=0)
        later = gradient * source.frac().to(gradient.dtype).view(-1, *[1] * (len(shape) - dim - 1))
        shares, sources = (
            torch.cat([gradient - later, later], dim),
            torch.cat([source, source.floor() + 1]),
        )
        gradient = _gathered_back(shares, dim, sources, extent)
    return gradient


@rewrites(*(f"replication_pad{rank}d_backward" for rank in (1, 2, 3)))
def _replication_gradient(gradient: Tensor, x: Tensor, padding: Sequence[int]) -> Tensor:
    for dim, low in zip(reversed(range(x.dim())), padding[::2], strict=False):
        gradient = _gathered_back(gradient, dim, _positions(gradient, dim) - low, x.shape[dim])
    return gradient

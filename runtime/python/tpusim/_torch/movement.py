"""Operators that make tensors, or move their elements."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from tpusim._torch.graph import Scalar, Value, concatenate, tensor_type
from tpusim._torch.registry import Call, lowers


@lowers(
    "alias", "clone", "contiguous", "detach", "lift_fresh_copy", "_to_copy", "type_as",
    "to.device", "to.dtype", "to.dtype_layout", "to.other",
    "view", "view_as", "_unsafe_view", "reshape", "flatten.using_ints", "unflatten.int",
    "squeeze", "squeeze.dim", "squeeze.dims", "unsqueeze",
)  # fmt: skip
def _same_elements(_: Call, x: Value, *_args: Any, **_kwargs: Any) -> Value:
    return x


@lowers("_assert_tensor_metadata")
def _checked_at_export(*_args: Any, **_kwargs: Any) -> None:
    """Types and shapes are static, so export has shown that it holds."""


@lowers("full", "scalar_tensor")
def _full(call: Call, *args: Any, **_: Any) -> Value:
    return call.graph.full(call.shape, call.element(args[-1]), call.dtype)


@lowers("full_like", "fill.Scalar", "fill.Tensor")
def _full_like(call: Call, _x: Value, value: Scalar, **_: Any) -> Value:
    return call.graph.full(call.shape, call.element(value), call.dtype)


@lowers(
    "zeros",
    "zeros_like",
    "new_zeros",
    "empty.memory_format",
    "empty_strided",
    "empty_like",
    "zero",
    "_efficientzerotensor",
    "new_empty_strided",
)
def _zeros(call: Call, *_args: Any, **_kwargs: Any) -> Value:
    return call.graph.full(call.shape, 0, call.dtype)


@lowers("ones", "ones_like", "new_ones")
def _ones(call: Call, *_args: Any, **_kwargs: Any) -> Value:
    return call.graph.full(call.shape, 1, call.dtype)


@lowers("arange")
def _arange(call: Call, _end: Scalar, **_: Any) -> Value:
    return call.graph.iota(call.shape, 0, call.compute_dtype)


@lowers("arange.start", "arange.start_step")
def _arange_from(call: Call, start: Scalar, end: Scalar, step: Scalar = 1, **_: Any) -> Value:
    result = _arange(call, end).scaled(step) + start
    call.graph.progressions[result] = (start, step)
    return result


@lowers("linspace")
def _linspace(call: Call, start: Scalar, end: Scalar, steps: int, **_: Any) -> Value:
    """Each half counts from its own end, which it so meets exactly."""
    if not call.dtype.is_floating_point:
        return _whole_linspace(call, int(start), int(end), steps)
    index, step = call.graph.iota(call.shape, 0, torch.float32), (end - start) / max(steps - 1, 1)
    from_end = (index - (steps - 1)) * step + end
    return (index * step + start).where(index.compare("LT", max(steps // 2, 1)), from_end)


def _whole_linspace(call: Call, start: int, end: int, steps: int) -> Value:
    """PyTorch truncates f64 values, whose last bit decides. So the result is a constant."""
    step, half = (end - start) / max(steps - 1, 1), max(steps // 2, 1)
    points = [
        int(start + step * i if i < half else end - step * (steps - 1 - i)) for i in range(steps)
    ]
    literal = f"value = dense<{points}> : {tensor_type(call.shape, torch.int64)}"
    return call.graph.emit("constant", [], call.shape, torch.int64, literal)


@lowers("view.dtype", "view_copy.dtype")
def _reinterpret(call: Call, x: Value, _dtype: torch.dtype) -> Value:
    return x.bitcast(call.dtype)


@lowers("resize")
def _resize(call: Call, x: Value, *_args: Any, **_kwargs: Any) -> Value:
    old, new = math.prod(x.shape), math.prod(call.shape)
    return x.reshape([old]).pad([0], [new - old], 0)


@lowers("expand", "expand_as")
def _expand(call: Call, x: Value, *_args: Any, **_kwargs: Any) -> Value:
    return x.broadcast(call.shape)


@lowers("copy")
def _copy(call: Call, _old: Value, new: Value | Scalar, *_args: Any, **_kwargs: Any) -> Value:
    return call.operand(new, call.dtype).broadcast(call.shape)


@lowers("repeat")
def _repeat(_: Call, x: Value, repeats: Sequence[int]) -> Value:
    x = x.reshape((1,) * (len(repeats) - x.rank) + x.shape)
    shape = [extent for pair in zip(repeats, x.shape, strict=True) for extent in pair]
    return x.broadcast(shape, range(1, len(shape), 2))


@lowers("permute")
def _permute(_: Call, x: Value, dims: Sequence[int]) -> Value:
    return x.permute([x.axis(dim) for dim in dims])


@lowers("transpose.int", "t")
def _transpose(_: Call, x: Value, dim0: int = 0, dim1: int = -1) -> Value:
    swapped = {x.axis(dim0): x.axis(dim1), x.axis(dim1): x.axis(dim0)}
    return x.permute([swapped.get(dim, dim) for dim in range(x.rank)])


@lowers("flip")
def _flip(_: Call, x: Value, dims: Sequence[int]) -> Value:
    return x.reverse(x.axis(dim) for dim in dims if x.rank)


@lowers("slice.Tensor")
def _slice(
    _: Call, x: Value, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Value:
    return x.slice(x.axis(dim), *slice(start, end, step).indices(x.shape[dim]))


@lowers("select.int")
def _select(_: Call, x: Value, dim: int, index: int) -> Value:
    index %= x.shape[dim]
    return x.slice(x.axis(dim), index, index + 1)


@lowers("split_with_sizes")
def _split_with_sizes(_: Call, x: Value, split_sizes: Sequence[int], dim: int = 0) -> list[Value]:
    starts = [sum(split_sizes[:i]) for i in range(len(split_sizes))]
    return [x.slice(x.axis(dim), s, s + n) for s, n in zip(starts, split_sizes, strict=True)]


@lowers("split.Tensor")
def _split(call: Call, x: Value, split_size: int, dim: int = 0) -> list[Value]:
    extent = x.shape[dim]
    sizes = [min(split_size, extent - start) for start in range(0, extent, split_size or 1)]
    return _split_with_sizes(call, x, sizes or [0], dim)


@lowers("cat")
def _cat(call: Call, tensors: Sequence[Value], dim: int = 0) -> Value:
    parts = [tensor.to(call.dtype) for tensor in tensors if math.prod(tensor.shape) > 0]
    return concatenate(parts, parts[0].axis(dim)) if parts else _zeros(call)


@lowers("diff")
def _diff(
    call: Call, x: Value, n: int = 1, dim: int = -1,
    prepend: Value | None = None, append: Value | None = None,
) -> Value:  # fmt: skip
    if n == 0:
        return x
    x, dim = _cat(call, [part for part in (prepend, x, append) if part], dim), x.axis(dim)
    for _ in range(min(n, x.shape[dim])):
        later, earlier = x.slice(dim, 1, x.shape[dim]), x.slice(dim, 0, x.shape[dim] - 1)
        x = later.compare("NE", earlier) if x.dtype == torch.bool else later - earlier
    return x


@lowers("constant_pad_nd")
def constant_pad(call: Call, x: Value, pad: Sequence[int], value: Scalar = 0) -> Value:
    edges = [*pad, *[0] * (2 * x.rank - len(pad))]
    return x.pad(edges[0::2][::-1], edges[1::2][::-1], call.element(value))

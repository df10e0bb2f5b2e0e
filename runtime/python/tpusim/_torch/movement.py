"""Operators that make tensors, or move their elements."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from tpusim._torch.graph import (
    Scalar,
    Unsupported,
    Value,
    array,
    broadcast_shape,
    combiner_region,
    concatenate,
)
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
    return call.graph.full(call.shape, args[-1], call.dtype)


@lowers("full_like", "fill.Scalar")
def _full_like(call: Call, _x: Value, value: Scalar, **_: Any) -> Value:
    return call.graph.full(call.shape, value, call.dtype)


@lowers("zeros", "zeros_like", "new_zeros", "empty.memory_format", "empty_strided", "empty_like")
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
    return _arange(call, end).scaled(step) + start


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
    x, dim = _cat(call, [part for part in (prepend, x, append) if part], dim), x.axis(dim)
    for _ in range(min(n, x.shape[dim])):
        later, earlier = x.slice(dim, 1, x.shape[dim]), x.slice(dim, 0, x.shape[dim] - 1)
        x = later.compare("NE", earlier) if x.dtype == torch.bool else later - earlier
    return x


@lowers("constant_pad_nd")
def _pad(_: Call, x: Value, pad: Sequence[int], value: Scalar = 0) -> Value:
    edges = [*pad, *[0] * (2 * x.rank - len(pad))]
    return x.pad(edges[0::2][::-1], edges[1::2][::-1], value)


@lowers("slice_scatter")
def _slice_scatter(
    call: Call, x: Value, src: Value, dim: int = 0,
    start: int | None = None, end: int | None = None, step: int = 1,
) -> Value:  # fmt: skip
    dim = x.axis(dim)
    first, _, _ = slice(start, end, step).indices(x.shape[dim])
    if step == 1 or src.shape[dim] <= 1:
        starts = [call.graph.full((), first * (d == dim), torch.int64) for d in range(x.rank)]
        operands = [x, src.to(x.dtype), *starts]
        return call.graph.emit("dynamic_update_slice", operands, x.shape, x.dtype)
    offset = call.graph.iota([x.shape[dim]], 0) - first
    chosen = offset.apply("remainder", step).compare("EQ", 0) & offset.compare("GE", 0)
    chosen &= offset.compare("LT", src.shape[dim] * step)
    spread = take(src.to(x.dtype), {dim: offset / step}, dim)
    return spread.where(chosen.broadcast(x.shape, [dim]), x)


@lowers("select_scatter")
def _select_scatter(call: Call, x: Value, src: Value, dim: int, index: int) -> Value:
    dim = x.axis(dim)
    row = src.reshape((*src.shape[:dim], 1, *src.shape[dim:]))
    return _slice_scatter(call, x, row, dim, index % x.shape[dim])


def _index_vectors(indices: dict[int, Value]) -> Value:
    batch = broadcast_shape(*indices.values())
    dtype = max((index.dtype for index in indices.values()), key=lambda type: type.itemsize)
    columns = [index.to(dtype).broadcast(batch).reshape((*batch, 1)) for index in indices.values()]
    return concatenate(columns, len(batch))


def _selection(
    x: Value, indices: dict[int, Value], position: int
) -> tuple[tuple[int, ...], list[int]]:
    """The shape of what the indices select, and those of its dimensions that come from `x`."""
    batch = broadcast_shape(*indices.values())
    kept = [extent for dim, extent in enumerate(x.shape) if dim not in indices]
    shape = (*kept[:position], *batch, *kept[position:])
    return shape, [dim for dim in range(len(shape)) if not position <= dim < position + len(batch)]


def take(x: Value, indices: dict[int, Value], position: int) -> Value:
    """Indexes some dimensions together; the indices' own dimensions go at `position`.

    An index out of range is clamped, as on a TPU.
    """
    vectors = _index_vectors(indices)
    shape, offset_dims = _selection(x, indices, position)
    properties = (
        f"dimension_numbers = #stablehlo.gather<offset_dims = {offset_dims}, "
        f"collapsed_slice_dims = {list(indices)}, start_index_map = {list(indices)}, "
        f"index_vector_dim = {vectors.rank - 1}>, "
        f"slice_sizes = {array(1 if d in indices else n for d, n in enumerate(x.shape))}"
    )
    return x.graph.emit("gather", [x, vectors], shape, x.dtype, properties)


@lowers("embedding")
def _embedding(_: Call, weight: Value, indices: Value, *_args: Any, **_kwargs: Any) -> Value:
    return take(weight, {0: indices}, 0)


@lowers("index_select")
def _index_select(_: Call, x: Value, dim: int, index: Value) -> Value:
    return take(x.reshape(x.shape or (1,)), {x.axis(dim): index}, x.axis(dim))


@lowers("diagonal")
def _diagonal(call: Call, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    steps = call.graph.iota(call.shape[-1:], 0)
    indices = {x.axis(dim1): steps + max(-offset, 0), x.axis(dim2): steps + max(offset, 0)}
    return take(x, dict(sorted(indices.items())), x.rank - 2)


@lowers("gather")
def _gather(call: Call, x: Value, dim: int, index: Value, **_: Any) -> Value:
    x, index = x.reshape(x.shape or (1,)), index.reshape(index.shape or (1,))
    others = {d: call.graph.iota(index.shape, d) for d in range(x.rank)}
    return take(x, others | {x.axis(dim): index}, 0)


def wrapped_indices(x: Value, indices: Sequence[Value | None]) -> dict[int, Value]:
    """The tensor indices by dimension, with negative ones counted from the end."""
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
        raise Unsupported("indexing by a mask gives a shape that depends on data; use torch.where")
    return {dim: i.where(i.compare("GE", 0), i + x.shape[dim]) for dim, i in given.items()}


def _position_of(indices: dict[int, Value]) -> int:
    """NumPy's rule: the indices' dimensions go first, unless the indices are adjacent."""
    return min(indices) if max(indices) - min(indices) + 1 == len(indices) else 0


@lowers("index.Tensor", "_unsafe_index.Tensor")
def _index(_: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    given = wrapped_indices(x, indices)
    return take(x, given, _position_of(given))


def put(x: Value, indices: dict[int, Value], position: int, values: Value, combiner: str) -> Value:
    """The inverse of `take`. An index out of range is dropped, as on a TPU."""
    vectors = _index_vectors(indices)
    shape, window_dims = _selection(x, indices, position)
    properties = (
        f"scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {window_dims}, "
        f"inserted_window_dims = {list(indices)}, scatter_dims_to_operand_dims = {list(indices)}, "
        f"index_vector_dim = {vectors.rank - 1}>"
    )
    values = values.to(x.dtype).reshape(values.shape[max(values.rank - len(shape), 0) :])
    operands = [x, vectors, values.broadcast(shape)]
    region = combiner_region(combiner, x.dtype)
    return x.graph.emit("scatter", operands, x.shape, x.dtype, properties, region)


@lowers("index_put", "_unsafe_index_put")
def _index_put(
    _: Call, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    mask = indices[0]
    if len(indices) == 1 and mask and mask.dtype == torch.bool and math.prod(values.shape) == 1:
        value = x.like(values.reshape(()))
        chosen = mask.broadcast(x.shape, range(mask.rank))
        return (x + value if accumulate else value).where(chosen, x)
    given = wrapped_indices(x, indices)
    return put(x, given, _position_of(given), values, "add" if accumulate else "replace")


@lowers("index_copy")
def _index_copy(_: Call, x: Value, dim: int, index: Value, source: Value) -> Value:
    x, dim = x.reshape(x.shape or (1,)), x.axis(dim)
    return put(x, {dim: index.reshape(index.shape or (1,))}, dim, source, "replace")


@lowers("scatter.src", "scatter.value")
def _scatter(call: Call, x: Value, dim: int, index: Value, src: Value | Scalar) -> Value:
    x, index = x.reshape(x.shape or (1,)), index.reshape(index.shape or (1,))
    values = x.like(src)
    for axis, extent in enumerate(index.shape[: values.rank]):
        values = values.slice(axis, 0, extent)
    others = {d: call.graph.iota(index.shape, d) for d in range(x.rank)}
    return put(x, others | {x.axis(dim): index}, 0, values, "replace")

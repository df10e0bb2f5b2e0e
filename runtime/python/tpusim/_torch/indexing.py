"""Operators that read or write by index."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from tpusim._torch.elementwise import divide
from tpusim._torch.graph import (
    Scalar,
    Unsupported,
    Value,
    array,
    broadcast_shape,
    combiner_region,
    concatenate,
    identity_of,
)
from tpusim._torch.registry import Call, lowers


@lowers("slice_scatter")
def _slice_scatter(
    call: Call, x: Value, src: Value, dim: int = 0,
    start: int | None = None, end: int | None = None, step: int = 1,
) -> Value:  # fmt: skip
    dim = x.axis(dim)
    first, _, _ = slice(start, end, step).indices(x.shape[dim])
    if step == 1 or src.shape[dim] <= 1:
        return x.update(src, [first * (d == dim) for d in range(x.rank)])
    if src.shape[dim] * step == x.shape[dim]:
        # It replaces one element in every period, which takes no gather.
        periods = (*src.shape[: dim + 1], step, *src.shape[dim + 1 :])
        spread = src.to(x.dtype).broadcast(periods, [d + (d > dim) for d in range(x.rank)])
        is_replaced = call.graph.iota(periods, dim + 1).compare("EQ", first)
        return spread.where(is_replaced, x.reshape(periods))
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
    x: Value, indices: dict[int, Value], position: int, batched: bool
) -> tuple[tuple[int, ...], list[int]]:
    """The shape of what the indices select, and its dimensions that come from `x` alone."""
    own = broadcast_shape(*indices.values())[batched:]
    kept = [extent for dim, extent in enumerate(x.shape) if dim not in indices]
    shape = (*kept[:position], *own, *kept[position:])
    return shape, [d for d in range(batched, len(shape)) if not position <= d < position + len(own)]


def _limits(x: Value, dims: Iterable[int]) -> str:
    """Makes an index that is out of bounds a fault, at no cost in cycles."""
    x.graph.has_checks = True
    return f" {{tpu.index_limits = {array(x.shape[dim] for dim in dims)}}}"


def take(
    x: Value,
    indices: dict[int, Value],
    position: int,
    *,
    checked: bool = False,
    batched: bool = False,
) -> Value:
    """Indexes some dimensions together; the indices' own dimensions go at `position`.

    Unless it is `checked`, an index that is out of bounds is clamped. If it is `batched`,
    the first dimension of the indices runs along that of `x`.
    """
    vectors = _index_vectors(indices)
    shape, offset_dims = _selection(x, indices, position, batched)
    sizes = [1 if dim in indices or dim < batched else n for dim, n in enumerate(x.shape)]
    properties = (
        f"dimension_numbers = #stablehlo.gather<offset_dims = {offset_dims}, "
        f"collapsed_slice_dims = {list(indices)}, start_index_map = {list(indices)}, "
        f"operand_batching_dims = {[0] * batched}, start_indices_batching_dims = {[0] * batched}, "
        f"index_vector_dim = {vectors.rank - 1}>, "
        f"slice_sizes = {array(sizes)}"
    )
    limits = _limits(x, indices) if checked else ""
    return x.graph.emit("gather", [x, vectors], shape, x.dtype, properties, limits)


@lowers("embedding")
def _embedding(_: Call, weight: Value, indices: Value, *_args: Any, **_kwargs: Any) -> Value:
    return take(weight, {0: indices}, 0, checked=True)


@lowers("index_select")
def _index_select(_: Call, x: Value, dim: int, index: Value) -> Value:
    return take(x.reshape(x.shape or (1,)), {x.axis(dim): index}, x.axis(dim), checked=True)


@lowers("diagonal")
def _diagonal(call: Call, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    steps = call.graph.iota(call.shape[-1:], 0)
    indices = {x.axis(dim1): steps + max(-offset, 0), x.axis(dim2): steps + max(offset, 0)}
    return take(x, dict(sorted(indices.items())), x.rank - 2)


@lowers("diagonal_scatter")
def _diagonal_scatter(
    call: Call, x: Value, values: Value, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Value:
    if 0 in values.shape:
        return x
    dims = [x.axis(dim1), x.axis(dim2)]
    # The diagonal starts at 0 along this one of its dimensions.
    along = dims[offset < 0]
    rest = [0] * (values.rank - 1)
    values = values.to(x.dtype).pad([*rest, 0], [*rest, x.shape[along] - values.shape[-1]], 0)
    placed = [*(d for d in range(x.rank) if d not in dims), along]
    order = sorted(range(values.rank), key=placed.__getitem__)
    row, column = (call.graph.iota(x.shape, dim) for dim in dims)
    spread = values.permute(order).broadcast(x.shape, sorted(placed))
    return spread.where((column - row).compare("EQ", offset), x)


class _Along(NamedTuple):
    """How `gather` and `scatter` treat each dimension."""

    vectors: Value
    indexed: list[int]
    batches: list[int]
    """Chips can share the work along these."""
    index_batches: list[int]
    """The same, as dimensions of `vectors`."""
    rows: list[int]
    """Those along which an expanded index repeats. Whole rows then move at once."""

    @staticmethod
    def of(x: Value, dim: int, index: Value) -> "_Along":
        dim, source = x.axis(dim), x.graph.expanded.get(index, index)
        whole = [d for d in range(x.rank) if d != dim and index.shape[d] == x.shape[d]]
        rows = [d for d in whole if source.shape[d] < x.shape[d]]
        others = [d for d in range(x.rank) if d not in rows]
        if rows:
            index = source.reshape([source.shape[d] for d in others]).broadcast(
                [index.shape[d] for d in others]
            )
        batches = [d for d in whole if d not in rows]
        indexed = [d for d in range(x.rank) if d not in whole]
        indices = {
            d: index if d == dim else x.graph.iota(index.shape, others.index(d)) for d in indexed
        }
        return _Along(
            _index_vectors(indices), indexed, batches, list(map(others.index, batches)), rows
        )


@lowers("gather")
def _gather(call: Call, x: Value, dim: int, index: Value, **_: Any) -> Value:
    x, index = x.reshape(x.shape or (1,)), index.reshape(index.shape or (1,))
    vectors, indexed, batches, index_batches, rows = _Along.of(x, dim, index)
    properties = (
        f"dimension_numbers = #stablehlo.gather<offset_dims = {rows}, "
        f"collapsed_slice_dims = {indexed}, start_index_map = {indexed}, "
        f"operand_batching_dims = {batches}, start_indices_batching_dims = {index_batches}, "
        f"index_vector_dim = {vectors.rank - 1}>, "
        f"slice_sizes = {array(n if d in rows else 1 for d, n in enumerate(x.shape))}"
    )
    limits = _limits(x, indexed)
    return call.graph.emit("gather", [x, vectors], index.shape, x.dtype, properties, limits)


def wrapped_indices(x: Value, indices: Sequence[Value | None]) -> dict[int, Value]:
    """The tensor indices by dimension, with negative ones counted from the end."""
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
        raise Unsupported("indexing by a mask gives a shape that depends on data; use torch.where")
    return {dim: _wrapped(index, x.shape[dim]) for dim, index in given.items()}


def _wrapped(index: Value, extent: int) -> Value:
    """One that is out of bounds either way stays as it is, for the error to show."""
    shifted = index + extent
    unsigned = torch.uint64 if index.dtype == torch.int64 else torch.uint32
    return shifted.where(shifted.to(unsigned).compare("LT", extent), index)


def _position_of(indices: dict[int, Value]) -> int:
    """NumPy's rule: the indices' dimensions go first, unless the indices are adjacent."""
    return min(indices) if max(indices) - min(indices) + 1 == len(indices) else 0


@lowers("index.Tensor", "_unsafe_index.Tensor")
def _index(_: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    given = wrapped_indices(x, indices)
    return take(x, given, _position_of(given), checked=True)


def put(
    x: Value,
    indices: dict[int, Value],
    position: int,
    values: Value,
    combiner: str,
    *,
    batched: bool = False,
) -> Value:
    """The inverse of a checked `take`."""
    vectors = _index_vectors(indices)
    shape, window_dims = _selection(x, indices, position, batched)
    properties = (
        f"scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {window_dims}, "
        f"inserted_window_dims = {list(indices)}, scatter_dims_to_operand_dims = {list(indices)}, "
        f"input_batching_dims = {[0] * batched}, scatter_indices_batching_dims = {[0] * batched}, "
        f"index_vector_dim = {vectors.rank - 1}>"
    )
    values = values.to(x.dtype).reshape(values.shape[max(values.rank - len(shape), 0) :])
    operands = [x, vectors, values.broadcast(shape)]
    region = combiner_region(combiner, x.dtype) + _limits(x, indices)
    return x.graph.emit("scatter", operands, x.shape, x.dtype, properties, region)


def _masked_update(
    x: Value, indices: Sequence[Value | None], values: Value
) -> tuple[Value, Value] | None:
    """For one mask whose places all get the same values: both, in the shape of `x`."""
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    if len(given) != 1 or given[0][1].dtype not in (torch.bool, torch.uint8):
        return None
    ((first, mask),) = given
    # What the mask selects has one dimension, at `first`, in place of the mask's.
    rank = x.rank - mask.rank + 1
    shape = ((1,) * rank + values.shape)[-rank:]
    if shape[first] != 1:
        return None
    spread = values.to(x.dtype).reshape(shape[:first] + (1,) * mask.rank + shape[first + 1 :])
    return mask.broadcast(x.shape, range(first, first + mask.rank)), spread.broadcast(x.shape)


@lowers("index_put", "_unsafe_index_put")
def _index_put(
    _: Call, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    if masked := _masked_update(x, indices, values):
        chosen, value = masked
        return (x + value if accumulate else value).where(chosen, x)
    given = wrapped_indices(x, indices)
    return put(x, given, _position_of(given), values, "add" if accumulate else "replace")


@lowers("index_copy")
def _index_copy(_: Call, x: Value, dim: int, index: Value, source: Value) -> Value:
    x, dim = x.reshape(x.shape or (1,)), x.axis(dim)
    return put(x, {dim: index.reshape(index.shape or (1,))}, dim, source, "replace")


@lowers("index_add")
def _index_add(
    _: Call, x: Value, dim: int, index: Value, source: Value, alpha: Scalar = 1
) -> Value:
    x, dim = x.reshape(x.shape or (1,)), x.axis(dim)
    return put(x, {dim: index.reshape(index.shape or (1,))}, dim, source.scaled(alpha), "add")


@lowers("index_fill.int_Scalar", "index_fill.int_Tensor")
def _index_fill(call: Call, x: Value, dim: int, index: Value, value: Value | Scalar) -> Value:
    x, dim = x.reshape(x.shape or (1,)), x.axis(dim)
    places = _wrapped(index.reshape(index.shape or (1,)), x.shape[dim])
    return put(x, {dim: places}, dim, x.like(call.element(value)), "replace")


_COMBINERS = {
    "sum": "add", "mean": "add", "prod": "multiply", "amax": "maximum", "amin": "minimum",
}  # fmt: skip


@lowers("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce")
def _scatter(
    call: Call, x: Value, dim: int, index: Value, src: Value | Scalar, reduce: str = "replace"
) -> Value:
    if math.prod(index.shape) == 0:
        return x
    x, index = x.reshape(x.shape or (1,)), index.reshape(index.shape or (1,))
    values = x.like(call.element(src))
    for axis, extent in enumerate(index.shape[: values.rank]):
        values = values.slice(axis, 0, extent)
    vectors, indexed, batches, index_batches, rows = _Along.of(x, dim, index)
    properties = (
        f"scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {rows}, "
        f"inserted_window_dims = {indexed}, scatter_dims_to_operand_dims = {indexed}, "
        f"input_batching_dims = {batches}, scatter_indices_batching_dims = {index_batches}, "
        f"index_vector_dim = {vectors.rank - 1}>"
    )
    operands = [x, vectors, values.broadcast(index.shape)]
    region = combiner_region(reduce, x.dtype) + _limits(x, indexed)
    return call.graph.emit("scatter", operands, x.shape, x.dtype, properties, region)


@lowers("scatter_add")
def _scatter_add(call: Call, x: Value, dim: int, index: Value, src: Value) -> Value:
    return _scatter(call, x, dim, index, src, "add")


@lowers("scatter_reduce.two")
def _scatter_reduce(
    call: Call, x: Value, dim: int, index: Value, src: Value, reduce: str, include_self: bool = True
) -> Value:
    combiner = _COMBINERS[reduce]
    if not include_self:
        x = _scatter(call, x, dim, index, identity_of(combiner, x.dtype))
    total = _scatter(call, x, dim, index, src, combiner)
    if reduce != "mean":
        return total
    counts = _scatter(call, call.graph.full(x.shape, include_self, x.dtype), dim, index, 1, "add")
    return divide(
        call, total, counts.apply("maximum", 1), None if x.dtype.is_floating_point else "floor"
    )

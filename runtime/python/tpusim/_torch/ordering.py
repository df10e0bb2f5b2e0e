"""Sorting and searching. NaN counts as larger than any number."""

import math
from typing import Any

import torch

from tpusim._torch.graph import Value
from tpusim._torch.registry import Call, lowers


def _is_less(a: Value, b: Value) -> Value:
    less = a.compare("LT", b)
    return less | (b.is_nan() & a.compare("EQ", a)) if a.dtype.is_floating_point else less


def _precedes(a: Value, b: Value) -> Value:
    """As `_is_less`, but as a comparison of keys, which tpuc computes once for each element."""
    if not a.dtype.is_floating_point:
        return a.compare("LT", b)
    first, second = (
        x.where(x.compare("NE", 0), 0).where(x.compare("EQ", x), math.nan) for x in (a, b)
    )
    return first.compare("LT", second, total_order=True)


def sort(x: Value, dim: int = -1, descending: bool = False) -> list[Value]:
    """Stable. Gives the values and where they were."""
    x = x.reshape(x.shape or (1,))
    positions = x.graph.iota(x.shape, x.axis(dim))
    region = x.graph.region(
        [x.dtype, x.dtype, positions.dtype, positions.dtype],
        lambda a, b, *_: [_precedes(b, a) if descending else _precedes(a, b)],
    )
    types = [(x.shape, x.dtype), (x.shape, positions.dtype)]
    properties = f"dimension = {x.axis(dim)} : i64, is_stable = true"
    return x.graph.emit_several("sort", [x, positions], types, properties, region)


@lowers("sort", "sort.stable")
def _sort(
    _: Call, x: Value, dim: int = -1, descending: bool = False, **_stable: Any
) -> list[Value]:
    return sort(x, dim, descending)


@lowers("topk")
def _top(
    _: Call, x: Value, k: int, dim: int = -1, largest: bool = True, _sorted: bool = True
) -> list[Value]:
    return [part.slice(part.axis(dim), 0, k) for part in sort(x, dim, largest)]


@lowers("kthvalue")
def _kth(_: Call, x: Value, k: int, dim: int = -1, _keepdim: bool = False) -> list[Value]:
    return [part.slice(part.axis(dim), k - 1, k) for part in sort(x, dim)]


@lowers("searchsorted.Tensor", "searchsorted.Scalar")
def _search(
    call: Call,
    boundaries: Value,
    values: Any,
    right: bool = False,
    side: str | None = None,
    **_: Any,
) -> Value:
    """Counts the boundaries before each value, which their order does not change."""
    if not isinstance(values, Value):
        values = call.operand(values, torch.int64 if isinstance(values, int) else torch.float32)
    dtype = torch.promote_types(boundaries.dtype, values.dtype)
    row = boundaries.to(dtype).reshape((*boundaries.shape[:-1], 1, boundaries.shape[-1]))
    column = values.to(dtype).reshape((*values.shape, 1))
    is_before = (
        _is_less(column, row).apply("not") if right or side == "right" else _is_less(row, column)
    )
    return is_before.to(torch.int32).reduce("add", [-1])


@lowers("bucketize.Tensor", "bucketize.Scalar")
def _bucketize(call: Call, values: Any, boundaries: Value, **options: Any) -> Value:
    return _search(call, boundaries, values, **options)

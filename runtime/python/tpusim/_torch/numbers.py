"""Python's integers and truth values that depend on data, which become tensors of no dimensions.

They come from `.item()`, from indexing by a tensor of no dimensions, and from the counter of a
`while_loop`. They may be computed with, compared and used as an index, but may not give a shape.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from tpusim._torch.graph import Graph, Unsupported, Value
from tpusim._torch.lowering import lower
from tpusim._torch.registry import TAKING_VALUES_FOR_NUMBERS

aten = torch.ops.aten

# Each Python operator, with the ATen one that does the same to tensors.
_ARITHMETIC: dict[Any, Any] = {
    operator.add: aten.add.Tensor,
    operator.sub: aten.sub.Tensor,
    operator.mul: aten.mul.Tensor,
    operator.mod: aten.remainder.Tensor,
    operator.floordiv: aten.div.Tensor_mode,
    operator.neg: aten.neg.default,
    operator.abs: aten.abs.default,
    operator.and_: aten.bitwise_and.Tensor,
    operator.or_: aten.bitwise_or.Tensor,
    operator.eq: aten.eq.Tensor,
    operator.ne: aten.ne.Tensor,
    operator.lt: aten.lt.Tensor,
    operator.le: aten.le.Tensor,
    operator.gt: aten.gt.Tensor,
    operator.ge: aten.ge.Tensor,
    torch.sym_not: aten.logical_not.default,
    torch.sym_min: aten.minimum.default,
    torch.sym_max: aten.maximum.default,
}
_NUMBER_TYPES = (torch.SymInt, torch.SymBool, torch.SymFloat)
ITEMS = (aten.item.default, aten._local_scalar_dense.default)
OPERATORS = frozenset([*_ARITHMETIC, *ITEMS, aten._assert_scalar.default])


def as_value(graph: Graph, value: Any) -> Value:
    if isinstance(value, Value):
        return value
    return graph.full((), value, torch.tensor(value).dtype)


def is_number(node: Node) -> bool:
    return isinstance(node.meta.get("val"), _NUMBER_TYPES)


def lower_on_numbers(graph: Graph, node: Node, args: Sequence[Any]) -> Value | None:
    """For one of `OPERATORS`."""
    if node.target is aten._assert_scalar.default:
        graph.require(as_value(graph, args[0]), args[1])
        return None
    example = node.meta["val"]
    if isinstance(example, float | torch.SymFloat):
        raise Unsupported("a Python float that depends on data has 64 bits; keep it a tensor")
    dtype = torch.bool if isinstance(example, bool | torch.SymBool) else torch.int64
    operands = [as_value(graph, x) for x in args]
    if node.target in ITEMS:
        return operands[0].reshape(()).to(dtype)
    options = {"rounding_mode": "floor"} if node.target is operator.floordiv else {}
    result = torch.empty((), dtype=dtype, device="meta")
    return lower(graph, _ARITHMETIC[node.target], operands, options, [result])[0]


def with_numbers(op: Any, args: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """The operator and the arguments to lower where `op` takes a number from data."""
    if op is aten.select.int:
        x, dim, index = args
        return aten.index.Tensor, [x, _index_along(x, dim, index)]
    if op is aten.select_scatter.default:
        x, row, dim, index = args
        return aten.index_put.default, [x, _index_along(x, dim, index), row]
    if op._opname not in TAKING_VALUES_FOR_NUMBERS:
        raise Unsupported(
            f"{op} cannot take a Python number that depends on data; give it a tensor"
        )
    return op, args


def _index_along(x: Value, dim: int, index: Any) -> list[Value | None]:
    return [*[None] * x.axis(dim), as_value(x.graph, index)]

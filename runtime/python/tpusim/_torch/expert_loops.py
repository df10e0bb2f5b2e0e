"""Turns a Python loop over experts into grouped products. Such a loop has this form:

    pieces = x.split(counts.tolist())
    torch.cat([expert(piece) for expert, piece in zip(experts, pieces)])

The pieces' shapes depend on data, but those of `x` and of the result do not. If all experts apply
the same elementwise operators and linear layers, each of those can be done for all rows at once.
"""

import copy
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from tpusim._torch.numbers import ITEMS
from tpusim._torch.writes import is_write

aten = torch.ops.aten

_PRODUCTS = (aten.mm.default, aten.matmul.default)
_TRANSPOSES = (aten.t.default, aten.numpy_T.default, aten.mT.default)


class _OtherForm(Exception):
    """The graph is no such loop."""


def with_grouped_products(program: ExportedProgram) -> ExportedProgram | None:
    """A copy without those loops, or None if it has none. The copy has to be traced again, since
    its later nodes still have shapes that depend on data."""
    splits = program.graph.find_nodes(op="call_function", target=aten.split_with_sizes.default)
    if not any(isinstance(size, Node) for split in splits for size in split.args[1]):
        return None
    grouped = copy.copy(program)
    grouped._graph_module = copy.deepcopy(program.graph_module)
    for old, new in zip(program.graph.nodes, grouped.graph.nodes, strict=True):
        new.name = old.name
    joins = grouped.graph.find_nodes(op="call_function", target=aten.cat.default)
    replaced = [join for join in joins if _Loop(grouped.graph, join).replace()]
    if not replaced:
        return None
    grouped.graph.eliminate_dead_code(lambda node: node.is_impure() or _may_write(node))
    grouped.graph_module.recompile()
    return grouped


def _may_write(node: Node) -> bool:
    """Export wraps a block under `no_grad` or `autocast` in an operator that has a subgraph."""
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        names = (str(source.target) for source in node.all_input_nodes if source.op == "get_attr")
        bodies = (getattr(node.graph.owning_module, name) for name in names)
        return any(_may_write(inner) for body in bodies for inner in body.graph.nodes)
    return is_write(node)


def _is_static(node: Node) -> bool:
    example = node.meta.get("val")
    return isinstance(example, torch.Tensor) and all(type(n) is int for n in example.shape)


def _rank_of(node: Node) -> int:
    return int(node.meta["val"].dim())


def _is_along_rows(node: Node, place: int) -> bool:
    """Whether the operator's argument `dim`, which has this place, is the first dimension."""
    return bool([*node.args[place:], node.kwargs.get("dim", 0)][0] == 0)


def _source_of(node: Node, number: int) -> Any:
    """The tensor whose slice `number` the node is, or None."""
    if node.target is aten.select.int and node.args[1:] == (0, number):
        return node.args[0]
    if node.target is operator.getitem and node.args[1] == number:
        parts: Any = node.args[0]
        if parts.target is aten.unbind.int and _is_along_rows(parts, 1):
            return parts.args[0]
    return None


class _Loop:
    """A *family* is a list of nodes that play the same part for each expert."""

    def __init__(self, graph: Graph, join: Node) -> None:
        self._graph, self._join = graph, join
        self._wholes: dict[tuple[Node, ...], Node] = {}
        self._split: Any = None
        self._ends: Node | None = None

    def replace(self) -> bool:
        """What a failed attempt has added is dead code."""
        results: Any = self._join.args[0]
        if not _is_along_rows(self._join, 1):
            return False
        try:
            whole = self._whole(results)
        except _OtherForm:
            return False
        fresh = self._add(whole, aten.clone.default, whole, memory_format=torch.contiguous_format)
        self._join.replace_all_uses_with(fresh)
        return True

    def _add(self, like: Node, op: Any, *args: Any, **kwargs: Any) -> Node:
        with self._graph.inserting_before(self._join):
            node = self._graph.call_function(op, args, kwargs)
        examples, options = map_arg((args, kwargs), lambda source: source.meta["val"])
        node.meta = like.meta | {"val": op(*examples, **options)}
        return node

    def _whole(self, family: Sequence[Any]) -> Node:
        """The node that holds the rows of all members."""
        key = tuple(family)
        if not all(isinstance(node, Node) and node.target is key[0].target for node in key):
            raise _OtherForm
        if key not in self._wholes:
            self._wholes[key] = self._build_whole(key)
        return self._wholes[key]

    def _build_whole(self, family: Sequence[Any]) -> Node:
        first = family[0]
        if first.target is operator.getitem:
            return self._unsplit(family)
        if any(len(n.args) != len(first.args) or n.kwargs != first.kwargs for n in family):
            raise _OtherForm
        operands = list(zip(*(node.args for node in family), strict=True))
        if first.target in (aten.linear.default, *_PRODUCTS) and not first.kwargs:
            return self._product(first, *operands)
        if torch.Tag.pointwise not in getattr(first.target, "tags", ()) or _rank_of(first) != 2:
            raise _OtherForm
        return self._add(first, first.target, *map(self._operand, operands), **first.kwargs)

    def _operand(self, family: Sequence[Any]) -> Any:
        """Of an elementwise operator. It has the rows of its group, or is the same for all rows."""
        first = family[0]
        if isinstance(first, Node) and not _is_static(first):
            return self._whole(family)
        # Unlike `==`, this tells 0.0 from -0.0.
        if len(set(map(repr, family))) > 1 or (isinstance(first, Node) and _rank_of(first) > 1):
            raise _OtherForm
        return first

    def _product(
        self, like: Node, rows: Sequence[Any], weights: Sequence[Any], biases: Sequence[Any] = ()
    ) -> Node:
        x, stack = self._whole(rows), self._stacked(weights)
        if _rank_of(stack) != 3:
            raise _OtherForm
        if like.target in _PRODUCTS:
            stack = self._add(like, aten.transpose.int, stack, 1, 2)
        bias = self._stacked(biases) if any(biases) else None
        if bias is not None and bias.meta["val"].shape != stack.meta["val"].shape[:2]:
            raise _OtherForm
        return self._add(like, torch.ops.tpusim.grouped_linear.default, x, stack, bias, self._ends)

    def _stacked(self, family: Sequence[Any]) -> Node:
        """Along a new first dimension. Slices of one tensor become that tensor again."""
        first = family[0]
        if not all(isinstance(node, Node) and _is_static(node) for node in family) or (
            len({(node.meta["val"].shape, node.meta["val"].dtype) for node in family}) > 1
        ):
            raise _OtherForm
        if all(node.target in _TRANSPOSES and _rank_of(node) == 2 for node in family):
            stack = self._stacked([node.args[0] for node in family])
            return self._add(first, aten.transpose.int, stack, 1, 2)
        source, *others = {_source_of(node, i) for i, node in enumerate(family)}
        if isinstance(source, Node) and not others and len(source.meta["val"]) == len(family):
            return source
        return self._add(first, aten.stack.default, list(family))

    def _unsplit(self, family: Sequence[Any]) -> Node:
        split = family[0].args[0]
        if split.target is not aten.split_with_sizes.default or not _is_along_rows(split, 2):
            raise _OtherForm
        x: Node = split.args[0]
        sizes = split.args[1]
        if (
            [node.args for node in family] != [(split, i) for i in range(len(sizes))]
            or not all(isinstance(size, Node) and size.target in ITEMS for size in sizes)
            or (self._split and sizes != self._split.args[1])
            or _rank_of(x) != 2
            or self._is_written_after(split)
        ):
            raise _OtherForm
        if not self._split:
            counts = self._stacked([size.args[0] for size in sizes])
            counts = self._add(split, aten.reshape.default, counts, [len(sizes)])
            self._split, self._ends = split, self._add(split, aten.cumsum.default, counts, 0)
        return x

    def _is_written_after(self, split: Any) -> bool:
        """The new nodes read their tensors later than the old ones did."""
        node = min(size.args[0] for size in split.args[1])
        while (node := node.next) is not self._join:
            if _may_write(node):
                return True
        return False

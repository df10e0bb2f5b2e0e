"""Splits the graphs of a loop whose state grows, so that only a few calls are compiled again.

In a decode step with a growing cache, only the attention of each layer has new shapes. The graph
is cut around the calls that differ from the step before, and each piece is a launch of its own:

    calls    embed norm qkv | cat cat attend | out mlp norm qkv | cat cat attend | out mlp head
    program  A              | B              | C                | B              | D

Equal layers give equal pieces, so a step compiles B once, and finds A, C and D in the cache.
"""

import itertools
from collections import OrderedDict
from collections.abc import Sequence
from typing import TypeVar

from tpusim._device.graphs import RecordedGraph
from tpusim._device.nodes import Function, Node, RecordedCall

# Fewer unchanged calls than this are not worth a launch.
_LEAST_STEADY_CALLS = 12
_KEPT_OUTLINES, _KEPT_GRAPHS = 64, 8192

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

_latest: OrderedDict[tuple[str, ...], list[Function]] = OrderedDict()
"""For each sequence of operators, the functions of the last graph that had it."""
_cuts: OrderedDict[str, list[int]] = OrderedDict()
"""By a graph's key. A graph that comes again runs as it did before, and takes the same time."""


def pieces_of(graph: RecordedGraph, outputs: Sequence[Node]) -> list[list[Node]]:
    """The outputs of each piece, in the order of their launches. A whole graph has no pieces."""
    functions = [call.function for call in graph.calls]
    names = tuple(function.name for function in functions)
    if graph.key not in _cuts:
        # The shardings of one piece would not propagate into the next.
        before = functions if "mark_sharding" in names else _latest.get(names, functions)
        _keep(_cuts, graph.key, _cuts_between(before, functions), _KEPT_GRAPHS)
    _keep(_latest, names, functions, _KEPT_OUTLINES)
    cuts = _cuts[graph.key]
    return _outputs_of_pieces(graph.calls, cuts, outputs) if cuts else []


def _cuts_between(before: Sequence[Function], now: Sequence[Function]) -> list[int]:
    """The positions of the calls that start a new piece."""
    pairs = list(zip(before, now, strict=True))
    if not any(itertools.starmap(_extends, pairs)):
        return []
    steady, start = [], 0
    for is_same, run in itertools.groupby(old.digest == new.digest for old, new in pairs):
        end = start + len(list(run))
        if is_same and end - start >= _LEAST_STEADY_CALLS:
            steady.append((start, end))
        start = end
    if 2 * sum(end - start for start, end in steady) < len(now):
        return []
    return [cut for run in steady for cut in run if 0 < cut < len(now)]


def _extends(old: Function, new: Function) -> bool:
    """Whether a concatenation appends to something of the shape that it gave the last time."""
    return new.name == "cat" and old.results != new.results and old.results[0] in new.operands


def _outputs_of_pieces(
    calls: Sequence[RecordedCall], cuts: Sequence[int], outputs: Sequence[Node]
) -> list[list[Node]]:
    pieces = [calls[start:end] for start, end in itertools.pairwise([0, *cuts, len(calls)])]
    piece_of = {call.serial: number for number, piece in enumerate(pieces) for call in piece}
    reads = [[operand for call in piece for operand in call.operands] for piece in pieces]
    handed_on: list[dict[Node, tuple[int, int]]] = [{} for _ in pieces]
    for reader, nodes in enumerate([*reads, outputs]):
        for node in nodes:
            if isinstance(node, Node) and isinstance(node.origin, RecordedCall):
                writer = piece_of[node.origin.serial]
                if writer != reader:
                    handed_on[writer][node] = node.origin.serial, node.index
    return [sorted(places, key=places.__getitem__) for places in handed_on]


def _keep(table: OrderedDict[_Key, _Value], key: _Key, value: _Value, most: int) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > most:
        table.popitem(last=False)

"""Says how a graph differs from the most similar one that was compiled before."""

from collections import deque
from typing import Any, NamedTuple

from tpusim._device.graphs import RecordedGraph
from tpusim._device.nodes import Function


class _Outline(NamedTuple):
    """Holds no tensor alive."""

    key: str
    functions: list[Function]
    operands: list[list[str]]


_earlier: deque[_Outline] = deque(maxlen=64)


def _shared_start(a: list[Any], b: list[Any]) -> int:
    pairs = enumerate(zip(a, b, strict=False))
    return next((i for i, (x, y) in pairs if x != y), min(len(a), len(b)))


def _likeness(new: _Outline, old: _Outline) -> tuple[bool, int, int]:
    names, digests = (
        _shared_start(*([getattr(f, part) for f in side.functions] for side in (new, old)))
        for part in ("name", "digest")
    )
    return new.key == old.key, names, digests


def remember(graph: RecordedGraph) -> None:
    _earlier.appendleft(_Outline(graph.key, [s.function for s in graph.calls], graph.operands))


def explain(graph: RecordedGraph) -> str:
    new = _Outline(graph.key, [call.function for call in graph.calls], graph.operands)
    old = max(_earlier, key=lambda outline: _likeness(new, outline), default=_Outline("", [], []))
    is_same, same_names, same = _likeness(new, old)

    def at(i: int) -> str:
        return "{} at {}:{}".format(new.functions[i].name, *graph.calls[i].source)

    if is_same:
        return f"the target or the options changed, or the cache dropped it: the graph from {at(0)}"
    if same_names == 0:
        return f"a new graph of {len(new.functions)} operators, from {at(0)}"
    if same < same_names:
        before, now = old.functions[same], new.functions[same]
        for verb, part in [("takes", "operands"), ("gives", "results")]:
            then, specs = (", ".join(map(str, getattr(f, part))) for f in (before, now))
            if then != specs:
                return f"a shape or type changed: {at(same)} {verb} {specs}, before {then}"
        return f"an argument or an index changed: {at(same)}"
    if same < len(new.functions):
        before_it = old.functions[same].name if same < len(old.functions) else "the graph's end"
        return f"the operators changed: {at(same)} stands where {before_it} was"
    if same < len(old.functions):
        return f"the graph ends earlier, after {at(same - 1)}"
    if (i := _shared_start(new.operands, old.operands)) < same:
        return f"the operands changed: {at(i)} reads other tensors"
    return f"other results are kept, of the graph that ends with {at(same - 1)}"

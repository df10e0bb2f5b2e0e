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


class Reason(NamedTuple):
    text: str
    avoidable: tuple[str, str, str] | None = None
    """If the graph is an earlier one with other shapes or arguments: the line, what changed there,
    and what to do."""


_PAD = "Keep the shapes the same from step to step, by padding them or with a static cache."
_PASS = "Pass a value that changes from step to step as a tensor."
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


def explain(graph: RecordedGraph) -> Reason:
    new = _Outline(graph.key, [call.function for call in graph.calls], graph.operands)
    old = max(_earlier, key=lambda outline: _likeness(new, outline), default=_Outline("", [], []))
    is_same, same_names, same = _likeness(new, old)

    def at(i: int) -> str:
        return "{} at {}:{}".format(new.functions[i].name, *graph.calls[i].source)

    def changed(what: str, how: str, remedy: str) -> Reason:
        finding = f"The step was compiled again, since {what}: {new.functions[same].name}{how}."
        is_same_step = 2 * same_names > max(len(new.functions), len(old.functions))
        avoidable = graph.calls[same].place().source, finding, remedy
        return Reason(f"{what}: {at(same)}{how}", avoidable if is_same_step else None)

    if is_same:
        cause = "the target or the options changed, or the cache dropped it"
        return Reason(f"{cause}: the graph from {at(0)}")
    if same_names == 0:
        return Reason(f"a new graph of {len(new.functions)} operators, from {at(0)}")
    if same < same_names:
        before, now = old.functions[same], new.functions[same]
        for verb, part in [("takes", "operands"), ("gives", "results")]:
            then, specs = (", ".join(map(str, getattr(f, part))) for f in (before, now))
            if then != specs:
                return changed("a shape or type changed", f" {verb} {specs}, before {then}", _PAD)
        return changed("an argument or an index changed", "", _PASS)
    if same < len(new.functions):
        before_it = old.functions[same].name if same < len(old.functions) else "the graph's end"
        return Reason(f"the operators changed: {at(same)} stands where {before_it} was")
    if same < len(old.functions):
        return Reason(f"the graph ends earlier, after {at(same - 1)}")
    if (i := _shared_start(new.operands, old.operands)) < same:
        return Reason(f"the operands changed: {at(i)} reads other tensors")
    return Reason(f"other results are kept, of the graph that ends with {at(same - 1)}")

"""Lowers PyTorch's branches and loops to StableHLO's `if` and `while`.

Export has already turned all that a body closes over, weights included, into operands. A region
of StableHLO may use the values around it, so only what a loop changes is passed as its state.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx import GraphModule

from tpusim._torch.graph import Graph, Unsupported, Value, array, names_of, types_of
from tpusim._torch.numbers import as_value

# Lowers a graph for the given inputs, at the current place of the text, and returns its results.
LowerGraph = Callable[[GraphModule, Sequence[Any]], Any]
Step = Callable[..., Sequence[Value]]

# Odd, so that no two pairs of a seed and a trip that are likely to occur give one seed.
_SEED_FACTOR = 0x2545F4914F6CDD1D


def _region(graph: Graph, like: Sequence[Value], body: Step) -> str:
    """The text of a region whose arguments have the types of `like`."""
    # A value is named after its line, so the lines that move into the region leave blanks.
    first, location = len(graph.lines), graph.location
    graph.lines.append("")
    arguments = [Value(graph, f"%s{first}_{i}", x.shape, x.dtype) for i, x in enumerate(like)]
    results = body(*arguments)
    lines, graph.lines[first:] = graph.lines[first:], [""] * (len(graph.lines) - first)
    graph.location = location
    declared = ", ".join(f"{argument.name}: {argument.type}" for argument in arguments)
    returned = f'"stablehlo.return"({names_of(results)}) : ({types_of(results)}) -> ()'
    return "\n".join([f"{{ ^bb0({declared}):", *filter(None, lines), returned, "}"])


def _loop(graph: Graph, state: Sequence[Value], goes_on: Step, step: Step) -> list[Value]:
    regions = f" ({_region(graph, state, goes_on)}, {_region(graph, state, step)})"
    return graph.emit_several("while", state, [(x.shape, x.dtype) for x in state], "", regions)


@contextmanager
def _seeds_for_trip(graph: Graph, trip: Value) -> Iterator[None]:
    """Random operators in a loop draw new numbers in each trip."""
    outer = graph.next_seed
    graph.next_seed = lambda: outer() * _SEED_FACTOR + trip
    try:
        yield
    finally:
        graph.next_seed = outer


def _draws_numbers(body: GraphModule) -> bool:
    nodes = (
        n for part in body.modules() if isinstance(part, GraphModule) for n in part.graph.nodes
    )
    return any(torch.Tag.nondeterministic_seeded in getattr(n.target, "tags", ()) for n in nodes)


def _as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def _as_flag(graph: Graph, predicate: Any) -> Value:
    return as_value(graph, predicate).reshape(()).to(torch.bool)


class ControlFlow:
    """Each method takes its operator's arguments, and returns its results."""

    def __init__(self, graph: Graph, lower_graph: LowerGraph) -> None:
        self._graph = graph
        self._lower_graph = lower_graph

    @staticmethod
    def handles(op: Any) -> bool:
        return isinstance(op, torch._ops.HigherOrderOperator) and op.name() in _METHODS

    def lower(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        if any(kwargs.values()):
            raise Unsupported(f"the body of {op.name()} writes to its inputs; return new tensors")
        return _METHODS[op.name()](self, *args)

    def _call(self, body: GraphModule, *inputs: Any) -> list[Any]:
        return _as_list(self._lower_graph(body, inputs))

    def cond(
        self, predicate: Any, if_true: GraphModule, if_false: GraphModule, operands: Sequence[Any]
    ) -> list[Any]:
        if not isinstance(predicate, Value):
            return self._call(if_true if predicate else if_false, *operands)
        graph, flag = self._graph, _as_flag(self._graph, predicate)
        results: list[Value | None] = []

        def branch(body: GraphModule) -> str:
            def run() -> list[Value]:
                found = self._call(body, *operands)
                results[:] = [None if x is None else as_value(graph, x) for x in found]
                return [x for x in results if x is not None]

            return _region(graph, [], run)

        regions = f" ({branch(if_true)}, {branch(if_false)})"
        types = [(x.shape, x.dtype) for x in results if x is not None]
        if not types:
            raise Unsupported("the branches of cond return no tensor")
        chosen = iter(graph.emit_several("if", [flag], types, "", regions))
        return [None if x is None else next(chosen) for x in results]

    def while_loop(
        self, test: GraphModule, body: GraphModule, carried: Sequence[Any], captured: Sequence[Any]
    ) -> list[Any]:
        graph = self._graph
        state = [as_value(graph, x) for x in carried]

        def goes_on(*now: Value) -> list[Value]:
            return [_as_flag(graph, self._call(test, *now, *captured)[0])]

        def step(*now: Value) -> list[Value]:
            return [as_value(graph, x) for x in self._call(body, *now, *captured)]

        if not _draws_numbers(test) and not _draws_numbers(body):
            return _loop(graph, state, goes_on, step)
        return self._counted_loop(state, lambda _, *now: goes_on(*now), lambda _, *now: step(*now))

    def _counted_loop(self, state: Sequence[Value], goes_on: Step, step: Step) -> list[Value]:
        """Both functions take the number of the trip before the state."""
        graph = self._graph

        def test(trip: Value, *now: Value) -> Sequence[Value]:
            with _seeds_for_trip(graph, trip):
                return goes_on(trip, *now)

        def body(trip: Value, *now: Value) -> Sequence[Value]:
            with _seeds_for_trip(graph, trip):
                return [*step(trip, *now), trip + 1]

        def rotated(function: Step) -> Step:
            return lambda *now: function(now[-1], *now[:-1])

        counted = [*state, graph.full((), 0, torch.int32)]
        return _loop(graph, counted, rotated(test), rotated(body))[:-1]

    def scan(
        self, body: GraphModule, init: Sequence[Value], xs: Sequence[Value], captured: Sequence[Any]
    ) -> list[Any]:
        """The body returns the new carry, and then a row of each further result."""
        graph, length = self._graph, xs[0].shape[0]
        rows = [
            n and n.meta["val"] for n in _as_list(body.graph.output_node().args[0])[len(init) :]
        ]
        stacks = [graph.full((length, *row.shape), 0, row.dtype) for row in rows if row is not None]

        def step(trip: Value, *now: Value) -> list[Value]:
            carry, filled = now[: len(init)], now[len(init) :]
            results = self._call(body, *carry, *(_row_at(x, trip) for x in xs), *captured)
            new = zip(filled, (y for y in results[len(init) :] if y is not None), strict=True)
            return [*results[: len(init)], *(_with_row(stack, trip, y) for stack, y in new)]

        state = [*init, *stacks]
        if length > 0:
            state = self._counted_loop(state, lambda trip, *_: [trip.compare("LT", length)], step)
        stacked = iter(state[len(init) :])
        return [*state[: len(init)], *(None if row is None else next(stacked) for row in rows)]

    def map(self, body: GraphModule, xs: Sequence[Value], captured: Sequence[Any]) -> list[Any]:
        return self.scan(body, [], xs, captured)


def _corner(x: Value, row: Value) -> list[Value]:
    return [row, *[row.like(0)] * (x.rank - 1)]


def _row_at(x: Value, row: Value) -> Value:
    shape = (1, *x.shape[1:])
    sizes = f"slice_sizes = {array(shape)}"
    part = x.graph.emit("dynamic_slice", [x, *_corner(x, row)], shape, x.dtype, sizes)
    return part.reshape(shape[1:])


def _with_row(x: Value, row: Value, new: Value) -> Value:
    operands = [x, new.reshape((1, *new.shape)), *_corner(x, row)]
    return x.graph.emit("dynamic_update_slice", operands, x.shape, x.dtype)


_METHODS: dict[str, Callable[..., list[Any]]] = {
    "cond": ControlFlow.cond,
    "while_loop": ControlFlow.while_loop,
    "scan": ControlFlow.scan,
    "map_impl": ControlFlow.map,
}

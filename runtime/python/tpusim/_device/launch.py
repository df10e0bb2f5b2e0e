"""Records calls, and runs them when their results are needed."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from tpusim._device import functions, metrics, profiled, settings, splitting
from tpusim._device.cache import program_for, with_places
from tpusim._device.donation import prepare_donations
from tpusim._device.graphs import RecordedGraph, not_reached
from tpusim._device.nodes import Function, Memory, Node, RecordedCall
from tpusim._device.recomputation import Recomputation
from tpusim._device.settings import device
from tpusim._errors import BadInput, Error, Fault, OutOfMemory
from tpusim._native import Buffer, RunOptions
from tpusim._tensors import Bytes, to_bytes
from tpusim._text import spell_bytes
from tpusim._torch.places import current_source

# Far above a large model's training step. It bounds a loop that never asks for a value.
_MOST_CALLS = 50_000
# Inputs that only recorded calls still need may take this share of HBM, and this much of the host.
_DROPPED_SHARE, _DROPPED_BYTES = 1 / 16, 2**28
_LISTED_TENSORS = 8
_ONE_CHIP = "1x1:mesh"

_serials = itertools.count()
_unlaunched = 0
_uploaded_bytes = 0
_checked: list[Node] = []
"""Results of recorded operators that may fault. They run even if no tensor needs them."""
lock = threading.RLock()
"""Held during a launch, which may overwrite buffers, and while the host reads one."""
# A forked child has only one thread, so no other may hold the lock at that moment.
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
count = 0
"""Of the launches that have succeeded."""


class CheckFault(Fault, IndexError):
    """A check of values has failed, for which PyTorch raises an IndexError or a RuntimeError."""

    spoiled_calls: frozenset[int] = frozenset()
    """The serials of the call that failed, and of those that depend on it."""


def record(function: Function, operands: Sequence[Node | int | float]) -> list[Node]:
    return _add_call(function, _recomputation.operands_for(next(_serials), operands))


def record_operator(function: Function, operands: Sequence[Node | int | float]) -> list[Node]:
    nodes = record(function, operands)
    if function.has_checks:
        _checked.append(nodes[0])
    return nodes


def _add_call(function: Function, operands: Sequence[Node | int | float]) -> list[Node]:
    global _unlaunched
    _unlaunched += 1
    caller = profiled.current_caller()
    call = RecordedCall(next(_serials), function, operands, current_source(), caller)
    return [Node(spec, call, i) for i, spec in enumerate(function.results)]


_recomputation = Recomputation(
    lambda node: _add_call(functions.applying("optimization_barrier", node.spec), [node])[0]
)


def put(tensor: tuple[str, list[int], Bytes]) -> Buffer:
    """Copies a tensor into HBM.

    A loop that never reads a value would keep all its batches there, because its recorded calls
    need them. So those calls run once such batches take too much room.
    """
    global _uploaded_bytes
    allowed = min(device.memory()[2] * _DROPPED_SHARE, _DROPPED_BYTES)
    is_due = _uploaded_bytes > allowed / 4
    _uploaded_bytes = tensor[2].nbytes + (0 if is_due else _uploaded_bytes)
    if not (is_due and (Memory.pending or _checked) and _dropped_bytes() > allowed):
        with contextlib.suppress(OutOfMemory), metrics.timed("TransferToDeviceTime"):
            return device.put(tensor)
    sync()
    with _listing_tensors_when_full(), metrics.timed("TransferToDeviceTime"):
        return device.put(tensor)


def _dropped_bytes() -> int:
    """The bytes of the buffers that no tensor holds."""
    nodes = (node for memory in Memory.live for node in (memory.node, memory.overwritten) if node)
    held = {node.origin for node in nodes if isinstance(node.origin, Buffer)}
    return device.buffer_bytes() - sum(buffer.nbytes() for buffer in held)


def after_operator() -> None:
    if settings.current.eager or _unlaunched > _MOST_CALLS:
        sync()


def sync(wait: bool = True) -> None:
    """Compiles and runs all recorded work. It always waits; `wait` is there as in PyTorch/XLA."""
    global _unlaunched
    with lock:
        _unlaunched = 0
        memories, checked = list(Memory.pending), _checked.copy()
        _checked.clear()
        try:
            _compute(memories, checked)
        except (Error, torch.OutOfMemoryError) as error:
            # Most of these tensors may have no part in the failure. From now on each is computed
            # alone when it is read, so that a bad one cannot fail later launches.
            Memory.pending.difference_update(memories)
            if isinstance(error, CheckFault):
                _undo_spoiled_writes([memory for memory in memories if memory.overwritten])
            raise


def run_checks() -> None:
    if _checked:
        sync()


def _undo_spoiled_writes(memories: list[Memory]) -> None:
    """Takes back the writes that depend on a failed check, and runs the others.

    The CPU would have raised before those writes, so a model's weights survive a bad batch.
    """
    while True:
        try:
            return _compute(memories)
        except CheckFault as fault:
            if not sum(memory.undo(fault.spoiled_calls) for memory in memories):
                return None


def demand(memory: Memory) -> None:
    """Computes a tensor. All other recorded work runs with it, so that a loop's graphs repeat.

    A fault is raised whichever tensor it concerns, since the CPU would have stopped there. If other
    tensors cannot be compiled or do not fit, that error waits until they are read.
    """
    if memory in Memory.pending:
        is_alone = len(Memory.pending) == 1 and not _checked
        try:
            sync()
        except (BadInput, torch.OutOfMemoryError):
            if is_alone:
                raise
    _compute([memory])


def _compute(memories: list[Memory], checked: Sequence[Node] = ()) -> None:
    with lock:
        memories.sort(key=lambda memory: memory.serial)
        nodes = {m: m.node for m in memories if m.node}
        outputs = [n for n in dict.fromkeys(nodes.values()) if isinstance(n.origin, RecordedCall)]
        outputs += not_reached(checked, outputs)
        if outputs:
            _launch_whole_or_split(memories, outputs)
        for memory, node in nodes.items():
            if memory.node is node:
                memory.set(node)


def _launch_whole_or_split(memories: list[Memory], outputs: list[Node]) -> None:
    graph = RecordedGraph(outputs, prepare_donations(memories, outputs, later=_checked))
    # Writes stay in one launch, so that a failure leaves every tensor as it was.
    writes = any(memory.overwritten for memory in memories)
    may_split = settings.current.split_graphs and not settings.current.auto_shard and not writes
    if not (may_split and (pieces := splitting.pieces_of(graph, outputs))):
        return _launch(graph, outputs)
    # It would keep in HBM all that the pieces hand on to each other.
    del graph
    metrics.count("SplitGraph")
    while pieces:
        piece = pieces.pop(0)
        _launch(RecordedGraph(piece, ()), piece)
    return None


def _launch(graph: RecordedGraph, outputs: Sequence[Node]) -> None:
    global count
    program = program_for(graph)
    program = with_places(graph) if profiled.regions else program
    if program.topology() not in (device.topology(), _ONE_CHIP):
        device.reconfigure(settings.current.hardware.target_file, program.topology())
    inputs: dict[str, Any] = {name: to_bytes(x) for name, x in graph.number_tensors().items()}
    inputs |= {f"arg{i}": node.view() for i, node in enumerate(graph.inputs)}
    options = RunOptions(on_every_chip=True, what_if=profiled.wants_what_if())
    results: list[Any] = []

    def store_results() -> None:
        for node, buffer in zip(outputs, results, strict=False):
            node.origin, node.index = buffer, 0

    try:
        with _listing_tensors_when_full(), metrics.timed("ExecuteTime"):
            device.run(program, inputs, options, results)
        store_results()
    except Fault as fault:
        raise _explained(fault, graph) from None
    except BaseException:
        # An interrupt may come after the launch has overwritten the donated buffers.
        store_results()
        raise
    count += 1
    counters = results[-1]
    metrics.sample("SimulatedCycles", counters.cycles)
    metrics.sample("SimulatedTime", counters.time_us * 1e3)


def _explained(fault: Fault, graph: RecordedGraph) -> Fault:
    message = graph.with_sources(str(fault))
    if not (spoiled := graph.calls_spoiled_by(str(fault))):
        return Fault(message)
    explained = CheckFault(message)
    explained.spoiled_calls = spoiled
    return explained


@contextlib.contextmanager
def _listing_tensors_when_full() -> Iterator[None]:
    try:
        yield
    except OutOfMemory as error:
        largest = sorted(Memory.live, key=lambda memory: (-memory.spec.nbytes, memory.serial))
        rows = [
            "  {:>12}  {}, made at {}:{}".format(spell_bytes(m.spec.nbytes), m.spec, *m.source)
            for m in largest[:_LISTED_TENSORS]
        ]
        cause = f"{error}. The largest live tensors are:"
        raise torch.OutOfMemoryError("\n".join([cause, *rows])) from None


settings.before_change.append(sync)

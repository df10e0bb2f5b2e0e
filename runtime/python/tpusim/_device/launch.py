"""Records steps, and runs them when their results are needed."""

from __future__ import annotations

import itertools
import json
import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from tpusim._device import functions, metrics, settings
from tpusim._device.cache import program_for, with_source_lines
from tpusim._device.graphs import RecordedGraph, not_reached
from tpusim._device.nodes import Allocation, Function, Memory, Node, Step
from tpusim._device.recomputation import Recomputation
from tpusim._errors import BadInput, Error, Fault
from tpusim._tensors import element_name, to_bytes
from tpusim._torch.places import current_source

if TYPE_CHECKING:
    from tpusim._native import Program

# Far above a large model's training step. It bounds a loop that never asks for a value.
_MOST_STEPS = 50_000
# Inputs that only recorded steps still need may take this share of HBM, and this much of the host.
_DROPPED_SHARE, _DROPPED_BYTES = 1 / 16, 2**28
_LISTED_TENSORS = 8

_serials = itertools.count()
_unlaunched = 0
_uploaded_bytes = 0
_checked: list[Node] = []
"""Results of recorded operators that may fault. They run even if no tensor needs them."""
_lock = threading.RLock()
# A forked child has only one thread, so no other may hold the lock at that moment.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
launch_logs: list[list[Program]] = []
"""Each gets the program of every launch."""


class CheckFault(Fault, IndexError):
    """A check of values has failed, where PyTorch raises an IndexError or a RuntimeError."""

    spoiled_steps: frozenset[int] = frozenset()
    """The serials of the step that failed, and of those that depend on it."""


def record(function: Function, operands: Sequence[Node | int | float]) -> list[Node]:
    return _add_step(function, _recomputation.operands_for(next(_serials), operands))


def record_operator(function: Function, operands: Sequence[Node | int | float]) -> list[Node]:
    nodes = record(function, operands)
    if function.has_checks:
        _checked.append(nodes[0])
    return nodes


def _add_step(function: Function, operands: Sequence[Node | int | float]) -> list[Node]:
    global _unlaunched
    _unlaunched += 1
    step = Step(next(_serials), function, operands, current_source())
    return [Node(spec, step, i) for i, spec in enumerate(function.results)]


_recomputation = Recomputation(
    lambda node: _add_step(functions.applying("optimization_barrier", node.spec), [node])[0]
)


def before_upload(nbytes: int) -> None:
    """A loop that never reads a value would keep all its batches, so their work runs in time."""
    global _uploaded_bytes
    capacity = _capacity()
    allowed = min(capacity * _DROPPED_SHARE, _DROPPED_BYTES)
    is_due, is_full = _uploaded_bytes > allowed / 4, Allocation.total_bytes + nbytes > capacity
    _uploaded_bytes = nbytes + (0 if is_due else _uploaded_bytes)
    if (Memory.pending or _checked) and (is_full or (is_due and _dropped_bytes() > allowed)):
        sync()
    _reserve(nbytes)


def _dropped_bytes() -> int:
    """What is in HBM, though no tensor holds it."""
    nodes = (node for memory in Memory.live for node in (memory.node, memory.overwritten) if node)
    held = {node.origin for node in nodes if isinstance(node.origin, Allocation)}
    return Allocation.total_bytes - sum(allocation.data.nbytes for allocation in held)


def after_operator() -> None:
    if settings.current.eager or _unlaunched > _MOST_STEPS:
        sync()


def sync(wait: bool = True) -> None:
    """Compiles and runs all recorded work. It always waits; `wait` is there as in PyTorch/XLA."""
    global _unlaunched
    with _lock:
        _unlaunched = 0
        memories, checked = list(Memory.pending), _checked.copy()
        _checked.clear()
        try:
            _compute(memories, checked)
        except (Error, torch.OutOfMemoryError) as error:
            # Most may be innocent. Each runs when it is read, and no later launch waits for it.
            Memory.pending.difference_update(memories)
            if isinstance(error, CheckFault):
                _undo_spoiled_writes([memory for memory in memories if memory.overwritten])
            raise


def run_checks() -> None:
    if _checked:
        sync()


def _undo_spoiled_writes(memories: list[Memory]) -> None:
    """On the CPU, an error comes before the writes that need the result, so the weights survive."""
    while True:
        try:
            return _compute(memories)
        except CheckFault as fault:
            if not sum(memory.undo(fault.spoiled_steps) for memory in memories):
                return None


def demand(memory: Memory) -> None:
    """Runs all recorded work, so that a loop's graphs repeat.

    A fault is raised whichever tensor it concerns, since the CPU would not have come so far. That
    other tensors cannot be compiled, or do not fit, can wait until they are read.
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
    with _lock:
        memories.sort(key=lambda memory: memory.serial)
        nodes = {m: m.node for m in memories if m.node}
        outputs = [n for n in dict.fromkeys(nodes.values()) if isinstance(n.origin, Step)]
        outputs += not_reached(checked, outputs)
        if outputs:
            graph = RecordedGraph(outputs, [m.overwritten for m in memories if m.overwritten])
            _launch(
                graph, outputs, sum(m.overwritten.spec.nbytes for m in memories if m.overwritten)
            )
        for memory, node in nodes.items():
            if memory.node is node:
                memory.set(node)


def _launch(graph: RecordedGraph, outputs: Sequence[Node], overwritten_bytes: int) -> None:
    _reserve(sum(node.spec.nbytes for node in outputs) - overwritten_bytes)
    program = program_for(graph)
    _reserve(program.hbm_bytes() - sum(node.spec.nbytes for node in graph.inputs))
    inputs = {name: to_bytes(tensor) for name, tensor in graph.number_tensors().items()}
    for i, node in enumerate(graph.inputs):
        inputs[f"arg{i}"] = (element_name(node.spec.dtype), list(node.spec.shape), node.data())
    try:
        with metrics.timed("ExecuteTime"):
            results, text, _ = program.run(inputs, False, [], 0, True)
    except Fault as fault:
        raise _explained(fault, graph) from None
    for node, data in zip(outputs, results, strict=True):
        node.origin, node.index = Allocation(np.asarray(data)), 0
    counters = json.loads(text)
    metrics.sample("SimulatedCycles", counters["cycles"])
    metrics.sample("SimulatedTime", counters["time_us"] * 1e3)
    for log in launch_logs:
        log.append(with_source_lines(graph))


def _explained(fault: Fault, graph: RecordedGraph) -> Fault:
    message = graph.with_sources(str(fault))
    if not (spoiled := graph.steps_spoiled_by(str(fault))):
        return Fault(message)
    explained = CheckFault(message)
    explained.spoiled_steps = spoiled
    return explained


def _capacity() -> int:
    _, chip_bytes, chips = settings.current.chip
    return chip_bytes * chips


def _reserve(extra_bytes: int) -> None:
    """Raises unless HBM has so much room."""
    capacity, held = _capacity(), Allocation.total_bytes
    if held + extra_bytes <= capacity:
        return
    largest = sorted(Memory.live, key=lambda memory: (-memory.spec.nbytes, memory.serial))
    rows = [
        "  {:>12}  {}, made at {}:{}".format(_size(memory.spec.nbytes), memory.spec, *memory.source)
        for memory in largest[:_LISTED_TENSORS]
    ]
    cause = (
        f"out of simulated HBM: {_size(extra_bytes)} more is needed, but {_size(held)} of "
        f"{_size(capacity)} is in use (hbm.gib). The largest live tensors are:"
    )
    raise torch.OutOfMemoryError("\n".join([cause, *rows]))


def _size(nbytes: int) -> str:
    return f"{nbytes / 2**30:.2f} GiB" if nbytes >= 2**30 else f"{nbytes / 2**20:.2f} MiB"


settings.before_change.append(sync)

"""Records steps, and runs them when their results are needed."""

from __future__ import annotations

import itertools
import json
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from tpusim._device import metrics, settings
from tpusim._device.cache import program_for
from tpusim._device.graphs import RecordedGraph
from tpusim._device.nodes import Allocation, Function, Memory, Node, Step
from tpusim._tensors import element_name, to_bytes
from tpusim._torch.places import current_source

if TYPE_CHECKING:
    from tpusim._native import Program

# Far above a large model's training step. It bounds a loop that never asks for a value.
_MOST_STEPS = 50_000
_LISTED_TENSORS = 8

_serials = itertools.count()
_unlaunched = 0
_lock = threading.RLock()
launch_logs: list[list[Program]] = []
"""Each gets the program of every launch."""


def record(function: Function, operands: Sequence[Node | int | float]) -> list[Node]:
    global _unlaunched
    _unlaunched += 1
    step = Step(next(_serials), function, operands, current_source())
    return [Node(spec, step, i) for i, spec in enumerate(function.results)]


def after_operator() -> None:
    if settings.current.eager or _unlaunched > _MOST_STEPS:
        sync()


def sync(wait: bool = True) -> None:
    """Compiles and runs all recorded work. It always waits; `wait` is there as in PyTorch/XLA."""
    global _unlaunched
    with _lock:
        _unlaunched = 0
        compute(list(Memory.pending))


def demand(memory: Memory) -> None:
    """Runs all recorded work, so that a loop's graphs repeat. Another tensor's error can wait."""
    if memory not in Memory.pending:
        return
    try:
        sync()
    except torch.OutOfMemoryError:
        compute([memory])


def compute(memories: list[Memory]) -> None:
    with _lock:
        memories.sort(key=lambda memory: memory.serial)
        nodes = {m: m.node for m in memories if m.node}
        outputs = [n for n in dict.fromkeys(nodes.values()) if isinstance(n.origin, Step)]
        if outputs:
            graph = RecordedGraph(outputs, [m.overwritten for m in memories if m.overwritten])
            _launch(
                graph, outputs, sum(m.overwritten.spec.nbytes for m in memories if m.overwritten)
            )
        for memory, node in nodes.items():
            if memory.node is node:
                memory.set(node)


def _launch(graph: RecordedGraph, outputs: Sequence[Node], overwritten_bytes: int) -> None:
    reserve(sum(node.spec.nbytes for node in outputs) - overwritten_bytes)
    program = program_for(graph)
    reserve(program.hbm_bytes() - sum(node.spec.nbytes for node in graph.inputs))
    inputs = {name: to_bytes(tensor) for name, tensor in graph.number_tensors().items()}
    for i, node in enumerate(graph.inputs):
        inputs[f"arg{i}"] = (element_name(node.spec.dtype), list(node.spec.shape), node.data())
    with metrics.timed("ExecuteTime"):
        results, text, _ = program.run(inputs, False, [], 0, True)
    for node, data in zip(outputs, results, strict=True):
        node.origin, node.index = Allocation(np.asarray(data)), 0
    counters = json.loads(text)
    metrics.sample("SimulatedCycles", counters["cycles"])
    metrics.sample("SimulatedTime", counters["time_us"] * 1e3)
    for log in launch_logs:
        log.append(program)


def reserve(extra_bytes: int) -> None:
    """Raises unless HBM has so much room."""
    _, chip_bytes, chips = settings.current.chip
    capacity, held = chip_bytes * chips, Allocation.total_bytes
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

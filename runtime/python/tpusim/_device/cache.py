"""Keeps the device's compiled programs in memory, and in the compile cache."""

from __future__ import annotations

import hashlib
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tpusim import _cache
from tpusim._compile import TPUC, digest_of
from tpusim._device import metrics, profiled, reasons, settings
from tpusim._device.compiler import warm_compiler
from tpusim._device.graphs import RecordedGraph
from tpusim._errors import BadInput
from tpusim._program import load_native
from tpusim._torch.sharding import declare_meshes

if TYPE_CHECKING:
    from tpusim._native import Program

_KEPT_PROGRAMS = 1024
_KEPT_CALLERS = 8


@dataclass
class _Entry:
    program: Program
    labelled: dict[object, Program] = field(default_factory=dict)
    """Copies whose kernels name the source lines of its latest callers."""


_programs: OrderedDict[tuple[object, ...], _Entry] = OrderedDict()


def program_for(graph: RecordedGraph) -> Program:
    """Its kernels and its faults name calls, in place of source lines."""
    try:
        return _entry_for(graph).program
    except BadInput as error:
        raise BadInput(graph.with_sources(str(error))) from None


def with_places(graph: RecordedGraph) -> Program:
    """The program that `program_for` has just returned, with this graph's places in its kernels."""
    entry, places = _programs[_key_of(graph)], tuple(call.place() for call in graph.calls)
    if places not in entry.labelled:
        if len(entry.labelled) == _KEPT_CALLERS:
            del entry.labelled[next(iter(entry.labelled))]
        entry.labelled[places] = entry.program.with_places(graph.place_of)
    return entry.labelled[places]


def _key_of(graph: RecordedGraph) -> tuple[object, ...]:
    return (
        graph.key,
        settings.current.hardware.target_file,
        settings.current.flags,
        settings.current.topology,
    )


def _entry_for(graph: RecordedGraph) -> _Entry:
    key = _key_of(graph)
    if key in _programs:
        metrics.count("CachedCompile")
        _programs.move_to_end(key)
        return _programs[key]
    path = warm_compiler().folder / "graph.tpux"
    if _cache.current:
        _fetch_or_compile(_cache.current, repr((key, digest_of(TPUC))), graph, path)
    else:
        _compile(graph, path)
    entry = _programs[key] = _Entry(load_native(path))
    path.unlink()
    reasons.remember(graph)
    if len(_programs) > _KEPT_PROGRAMS:
        _programs.popitem(last=False)
    return entry


def _fetch_or_compile(
    folder: _cache.Folder, identity: str, graph: RecordedGraph, path: Path
) -> None:
    key = hashlib.sha256(identity.encode()).hexdigest()
    if stored := folder.read(key):
        metrics.count("PersistentCacheHit")
        path.write_bytes(stored)
        return
    metrics.count("PersistentCacheMiss")
    _compile(graph, path)
    folder.write(key, path.read_bytes())


def _compile(graph: RecordedGraph, output: Path) -> None:
    model, target = output.with_name("model.mlir"), output.with_name("target.toml")
    start = time.perf_counter()
    with metrics.timed("CompileTime"):
        text = graph.text()
        meshes = declare_meshes(text)
        model.write_text(f"{text}\n{meshes}", encoding="utf-8")
        target.write_text(settings.current.hardware.target_file, encoding="utf-8")
        options = [f"--target={target}", *settings.current.flags, "-o", str(output)]
        options += [f"--topology={pod}"] if (pod := settings.current.pod_for(bool(meshes))) else []
        table = warm_compiler().run([*options, str(model)])
        metrics.explain_sharding(graph.with_sources(table))
    metrics.count("UncachedCompile")
    reason = reasons.explain(graph)
    metrics.explain_compilation(reason.text)
    if reason.avoidable:
        profiled.note_recompilation(*reason.avoidable, time.perf_counter() - start)

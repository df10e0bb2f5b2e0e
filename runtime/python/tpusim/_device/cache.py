"""Keeps compiled programs in memory, and in a folder that processes share."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
import warnings
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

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
_DEFAULT_BYTES = 2**30
_ABANDONED_SECONDS = 3600


class Folder:
    """Each file holds a checksum of its key and its program, and then the program.

    Files are renamed into place, so readers never see half of one. Reading a file updates its
    modification time, by which the least recently used ones are removed.
    """

    def __init__(self, path: Path, max_bytes: int = _DEFAULT_BYTES, readonly: bool = False) -> None:
        self._path, self._max_bytes, self._readonly = path.absolute(), max_bytes, readonly

    def read(self, key: str) -> bytes | None:
        entry = self._path / f"{key}.tpucache"
        try:
            stored = entry.read_bytes()
        except OSError:
            return None
        if stored[:32] != _checksum(key, stored[32:]):
            return None
        if not self._readonly:
            with contextlib.suppress(OSError):
                os.utime(entry)
        return stored[32:]

    def write(self, key: str, program: bytes) -> None:
        if self._readonly:
            return
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            partial = self._path / f"{os.urandom(16).hex()}.tpupartial"
            try:
                partial.write_bytes(_checksum(key, program) + program)
                partial.replace(self._path / f"{key}.tpucache")
            finally:
                partial.unlink(missing_ok=True)
            self._trim()
        except OSError as error:
            warnings.warn(f"cannot write the cache in {self._path}: {error.strerror}", stacklevel=1)

    def _trim(self) -> None:
        """Other processes may remove the same files meanwhile."""
        entries = []
        for path in self._path.iterdir():
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                if path.suffix == ".tpucache":
                    entries.append((status.st_mtime_ns, status.st_size, path))
                elif (
                    path.suffix == ".tpupartial"
                    and time.time() - status.st_mtime > _ABANDONED_SECONDS
                ):
                    path.unlink()
        kept_bytes = 0
        for _, size, path in sorted(entries, reverse=True):
            if kept_bytes + size > self._max_bytes:
                path.unlink(missing_ok=True)
            else:
                kept_bytes += size


def _checksum(key: str, program: bytes) -> bytes:
    return hashlib.sha256(key.encode() + program).digest()


@dataclass
class _Entry:
    program: Program
    labelled: dict[object, Program] = field(default_factory=dict)
    """Copies whose kernels name the source lines of its latest callers."""


_programs: OrderedDict[tuple[object, ...], _Entry] = OrderedDict()
_folder = Folder(Path(named)) if (named := os.environ.get("TPUSIM_CACHE_DIR")) else None


def initialize_cache(
    folder: str | os.PathLike[str] | None,
    readonly: bool = False,
    *,
    max_bytes: int = _DEFAULT_BYTES,
) -> None:
    """Keeps programs in `folder` too, for other processes; None stops that.

    Beyond `max_bytes`, the programs that were used longest ago go.
    """
    global _folder
    if folder is not None and Path(folder).exists() and not Path(folder).is_dir():
        raise BadInput(f"{folder}: the cache must be a folder")
    _folder = None if folder is None else Folder(Path(folder), max_bytes, readonly)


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
    if _folder:
        _fetch_or_compile(_folder, repr((key, digest_of(TPUC))), graph, path)
    else:
        _compile(graph, path)
    entry = _programs[key] = _Entry(load_native(path))
    path.unlink()
    reasons.remember(graph)
    if len(_programs) > _KEPT_PROGRAMS:
        _programs.popitem(last=False)
    return entry


def _fetch_or_compile(folder: Folder, identity: str, graph: RecordedGraph, path: Path) -> None:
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

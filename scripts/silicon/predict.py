"""Runs rows through tpuc and tpusim, on all of the host's cores."""

import hashlib
import json
import os
import subprocess
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from silicon.rows import ROOT, TIMER_OVERHEAD_US, BadTable, Row
from tpusim._jax import export_function, stablehlo_of
from tpusim._staging import stage_torch
from workloads.catalogue import workload
from workloads.jax_layers import Layer

Settings = Mapping[str, float]
T = TypeVar("T")
# PyTorch's export keeps global state.
_TRACING = threading.Lock()


def run_tool(name: str, *arguments: str | Path, settings: Settings | None = None) -> str:
    changes = [f"--set={key}={value}" for key, value in (settings or {}).items()]
    command = [ROOT / "build/bin" / name, *arguments, *changes]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BadTable(done.stderr.strip())
    return done.stdout


class Prediction:
    """One row's model, program and known inputs, which are kept below `folder`."""

    def __init__(self, row: Row, folder: Path, target: str | None = None) -> None:
        """`target` replaces the one that the row names."""
        self.row, self.target = row, target or row.target
        name = hashlib.sha256(
            f"{self.target} {row.op} {row.shape} {row.element} {row.source} {row.measured}".encode()
        )
        self._folder = folder / name.hexdigest()[:16]
        self.model, self.program = self._folder / "model.mlir", self._folder / "model.tpux"

    def _stage(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        built = workload(self.row.op, self.row.sizes, self.row.element)
        if not isinstance(built, Layer):
            stage_torch(built.module, built.arguments, None, {}, self.model)
            return
        exported = export_function(jax.jit(built.function), built.arguments, {}, self.target, [])
        for number, argument in enumerate(built.arguments):
            if isinstance(argument, np.ndarray):
                np.save(self._folder / f"arg{number}.npy", argument)
        self.model.write_text(stablehlo_of(exported))

    def compile(self, settings: Settings | None = None) -> None:
        with _TRACING:
            if not self.model.exists():
                self._stage()
        flags = ["--schedule=xla", f"--target={self.target}"]
        flags += [f"--set={setting}" for setting in self.row.settings]
        if topology := self.row.sizes.get("topology"):
            flags.append(f"--topology={topology}")
        run_tool("tpuc", self.model, "-o", self.program, *flags, settings=settings)

    def counters(self, settings: Settings | None = None) -> Any:
        inputs = [f"--input={file.stem}={file}" for file in self._folder.glob("*.npy")]
        flags = ["--timing-only", "--json=-", *inputs]
        return json.loads(run_tool("tpusim", "run", self.program, *flags, settings=settings))

    def time(self, settings: Settings | None = None) -> float:
        """What the row's timer would show for the program as it was last compiled."""
        return self.time_in(self.counters(settings))

    def time_in(self, counters: Any) -> float:
        return float(counters[self.row.unit]) + TIMER_OVERHEAD_US[self.row.timer]


def longest_work_in(counters: Any) -> str:
    """All custom kernels are one kind, since their error does not come from the schedule."""
    cycles: Counter[str] = Counter()
    for kernel in counters["kernels"]:
        cycles["custom kernel" if kernel["custom"] else kernel["kind"]] += kernel["cycles"]
    return cycles.most_common(1)[0][0]


def for_each(predictions: Sequence[Prediction], action: Callable[[Prediction], T]) -> list[T]:
    def placed(prediction: Prediction) -> T:
        try:
            return action(prediction)
        except (ValueError, TypeError, LookupError) as error:
            raise BadTable(f"{prediction.row.place}: {error}") from None

    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        return list(pool.map(placed, predictions))
    finally:
        pool.shutdown(cancel_futures=True)

"""Runs rows through tpuc and tpusim, on all of the host's cores."""

import json
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import tpusim
from silicon.rows import Row
from silicon.workloads import stablehlo

ROOT = Path(__file__).resolve().parents[2]
Settings = Mapping[str, float]
T = TypeVar("T")


def run_tool(name: str, *arguments: str | Path, settings: Settings | None = None) -> str:
    changes = [f"--set={key}={value}" for key, value in (settings or {}).items()]
    command = [ROOT / "build/bin" / name, *arguments, *changes]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise tpusim.BadInput(done.stderr.strip())
    return done.stdout


class Predictor:
    """Keeps a program for each row in `folder`. `target` replaces those that the rows name."""

    def __init__(self, rows: Sequence[Row], folder: Path, target: str | None = None) -> None:
        self._rows, self._target = rows, target
        self._models = [folder / f"{number}.mlir" for number in range(len(rows))]
        for row, model in zip(rows, self._models, strict=True):
            model.write_text(stablehlo(row.op, row.sizes, row.element))

    def compile(self, settings: Settings | None = None) -> None:
        def one(row: Row, model: Path) -> None:
            flags = ["--schedule=xla", f"--target={self._target or row.target}"]
            run_tool("tpuc", model, "-o", model.with_suffix(".tpux"), *flags, settings=settings)

        self._for_each(one)

    def time(self, settings: Settings | None = None) -> list[float]:
        """In each row's own unit, with the programs as they were last compiled."""

        def one(row: Row, model: Path) -> float:
            program = model.with_suffix(".tpux")
            counters = run_tool("tpusim", "run", program, "--json=-", settings=settings)
            return float(json.loads(counters)[row.unit])

        return self._for_each(one)

    def _for_each(self, action: Callable[[Row, Path], T]) -> list[T]:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return list(pool.map(action, self._rows, self._models))

"""Times actions and programs, and prints rows of Markdown."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

ROOT = Path(__file__).resolve().parents[2]
TPUC, TPUSIM = ROOT / "build/bin/tpuc", ROOT / "build/bin/tpusim"
T = TypeVar("T")
_PROCESSORS = sorted(os.sched_getaffinity(0))

# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


class Usage(NamedTuple):
    seconds: float
    mib: float


def report(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*cells: str) -> None:
    print()
    report(*cells)
    print("|---" * len(cells) + "|")


def timed(action: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def fastest(*measurements: Callable[[], float], runs: int = 5) -> list[float]:
    """The least seconds of each. They take turns, since a shared host's speed drifts."""
    rounds = [[measure() for measure in measurements] for _ in range(runs)]
    return [min(times) for times in zip(*rounds, strict=True)]


def timer(action: Callable[..., object], *arguments: object) -> Callable[[], float]:
    return lambda: timed(lambda: action(*arguments))[1]


def command_timer(*command: str | Path) -> Callable[[], float]:
    return lambda: usage_of(*command, runs=1).seconds


def seconds_in_xla(text: str) -> float:
    """The time that XLA:CPU takes to compile it."""
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax.extend

    backend = jax.extend.backend.get_backend("cpu")
    return timed(lambda: backend.compile_and_load(text, backend.devices()))[1]


@contextlib.contextmanager
def on_processors(count: int) -> Iterator[None]:
    """Children inherit the limit, and the simulator starts a thread for each processor."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, _PROCESSORS[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def usage_of(*command: str | Path, runs: int = 3) -> Usage:
    """The fastest of some runs of a program, start-up included."""

    def run() -> Usage:
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
        done = subprocess.run(launcher, stdout=subprocess.PIPE, text=True, check=True)
        return Usage(*map(float, done.stdout.split()))

    return min(run() for _ in range(runs))

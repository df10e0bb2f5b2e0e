"""Counts and times what the device does, under PyTorch/XLA's names."""

import contextlib
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

_KEPT_SAMPLES = 1024
_HOST_TIMES = ("CompileTime", "ExecuteTime", "TransferToDeviceTime", "TransferFromDeviceTime")
_SIZES = ("OutboundData", "InboundData")


@dataclass
class _Metric:
    count: int = 0
    total: float = 0
    samples: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=_KEPT_SAMPLES))


_metrics: dict[str, _Metric] = {}
_counters: Counter[str] = Counter()
_reasons: deque[str] = deque(maxlen=_KEPT_SAMPLES)
_sharding: list[str] = []


def count(name: str) -> None:
    _counters[name] += 1


def sample(name: str, value: float) -> None:
    metric = _metrics.setdefault(name, _Metric())
    metric.count += 1
    metric.total += value
    metric.samples.append((time.time(), value))


@contextlib.contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.perf_counter_ns()
    yield
    sample(name, time.perf_counter_ns() - start)


def explain_compilation(reason: str) -> None:
    _reasons.append(reason)


def explain_sharding(table: str) -> None:
    _sharding[:] = table.splitlines() or _sharding


def counter_value(name: str) -> int:
    """0 for a counter that has not moved. A metric's name gives its number of samples."""
    return _metrics[name].count if name in _metrics else _counters[name]


def metric_data(name: str) -> tuple[int, float, list[tuple[float, float]]] | None:
    """The number of samples, their sum, and the latest as (time, value). Times are in ns."""
    metric = _metrics.get(name)
    return (metric.count, metric.total, list(metric.samples)) if metric else None


def fallback_ops() -> list[str]:
    """The operators that ran on the CPU, as in "aten::nonzero"."""
    return sorted(name for name in _counters if "::" in name)


def recompilations() -> list[str]:
    """Why each graph had to be compiled."""
    return list(_reasons)


def clear_metrics() -> None:
    for record in (_metrics, _counters, _reasons, _sharding):
        record.clear()


def _describe(name: str, unit: str, scale: float) -> list[str]:
    metric = _metrics.get(name, _Metric())
    total = f"{metric.total / scale:,.{3 * (scale > 1)}f} {unit}"
    return [f"Metric: {name}", f"  TotalSamples: {metric.count}", f"  Accumulator: {total}"]


def metrics_report() -> str:
    compilations = ["CachedCompile", "UncachedCompile", "PersistentCacheHit"]
    lines = ["Simulated time, on the chip"]
    lines += _describe("SimulatedTime", "us", 1e3) + _describe("SimulatedCycles", "cycles", 1)
    lines += ["", "Host time, spent compiling and simulating"]
    lines += [line for name in _HOST_TIMES for line in _describe(name, "ms", 1e6)]
    lines += ["", "Transfers to and from the device, and compilations"]
    lines += [line for name in _SIZES for line in _describe(name, "bytes", 1)]
    for name in dict.fromkeys([*compilations, *(n for n in _counters if "::" not in n)]):
        lines += [f"Counter: {name}", f"  Value: {_counters[name]}"]
    if fallback_ops():
        lines += ["", "Fallbacks: these ran on the CPU, and their time is not in the cycles"]
        lines += [f"Counter: {name}\n  Value: {_counters[name]}" for name in fallback_ops()]
    if _reasons:
        lines += ["", "Reasons for compiling", *(f"  {reason}" for reason in _reasons)]
    if _sharding:
        lines += ["", "The choice for the graph that was compiled last", *_sharding]
    return "\n".join(lines) + "\n"

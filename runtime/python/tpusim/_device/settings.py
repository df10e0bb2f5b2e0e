"""What the device compiles for, and how it behaves."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from tpusim import _native
from tpusim._buffers import Settings, spell_settings
from tpusim._errors import BadInput

_PRECISIONS = ("default", "high", "highest")
_DEFAULT_POD = "8"


class Hardware(NamedTuple):
    target_file: str
    """Its text, with every setting."""
    topology: str
    chips: int


@dataclasses.dataclass(frozen=True)
class Configuration:
    target: str = "tpu-v6e"
    set: tuple[str, ...] = ()
    matmul_precision: str = "default"
    schedule: str = "xla"
    eager: bool = False
    strict: bool = False
    split_graphs: bool = True
    spmd: bool = False
    auto_shard: bool = False
    topology: str = ""

    @functools.cached_property
    def hardware(self) -> Hardware:
        pod = self.topology or (_DEFAULT_POD if self.spmd else "1")
        return Hardware(*_native.resolve_target(self.target, list(self.set), pod))

    @property
    def flags(self) -> tuple[str, ...]:
        automatic = ("--auto-shard",) if self.auto_shard else ()
        return (
            f"--matmul-precision={self.matmul_precision}",
            f"--schedule={self.schedule}",
            *automatic,
        )

    def pod_for(self, has_mesh: bool) -> str:
        """A graph in which nothing is sharded needs one chip. "" leaves it to the mesh."""
        if has_mesh:
            return self.topology
        return (self.topology or _DEFAULT_POD) if self.auto_shard else "1"


current = Configuration()
device = _native.Device(current.target, [], "1")
"""Holds every tensor. Its hardware follows `current`, and the mesh of the latest sharded graph."""
before_change: list[Callable[[], None]] = []


def configure(
    *,
    target: str | os.PathLike[str] | None = None,
    set: Settings | None = None,
    matmul_precision: str | None = None,
    schedule: str | None = None,
    eager: bool | None = None,
    strict: bool | None = None,
    split_graphs: bool | None = None,
) -> contextlib.AbstractContextManager[Any]:
    """Changes the settings that are given. As a context manager, it changes them back.

    The first four are those of tpuc, but the schedule is "xla" by default. With `eager`, each
    operator runs at once. With `strict`, one that would fall back to the CPU raises instead.
    Without `split_graphs`, a step with a growing cache stays one program. Recorded work runs
    first, as it was recorded.
    """
    changes: dict[str, Any] = {
        "target": target and os.fspath(target),
        "set": None if set is None else tuple(spell_settings(set)),
        "matmul_precision": matmul_precision,
        "schedule": schedule,
        "eager": eager,
        "strict": strict,
        "split_graphs": split_graphs,
    }
    for name, choices in [("matmul_precision", _PRECISIONS), ("schedule", ("best", "xla"))]:
        if changes[name] not in (None, *choices):
            raise BadInput(f"{name} is {changes[name]!r}, but must be one of {', '.join(choices)}")
    return _change(**{name: value for name, value in changes.items() if value is not None})


def use_spmd(
    auto: bool = False, *, topology: str | int | None = None
) -> contextlib.AbstractContextManager[Any]:
    """Makes the device a pod: by default of as many chips as the meshes have, or else of eight.

    With `auto`, the compiler chooses what `mark_sharding` leaves open. As a context manager, it
    changes the device back.
    """
    return _change(spmd=True, auto_shard=auto, topology=str(topology or ""))


def is_spmd() -> bool:
    return current.spmd


def global_runtime_device_count() -> int:
    return current.hardware.chips


def _change(**changes: Any) -> contextlib.AbstractContextManager[Any]:
    undo = contextlib.ExitStack()
    undo.callback(_switch_to, current)
    _switch_to(dataclasses.replace(current, **changes))
    return undo


def _switch_to(new: Configuration) -> None:
    global current
    changes_code = (new.hardware, new.flags, new.topology) != (
        current.hardware,
        current.flags,
        current.topology,
    )
    try:
        for action in before_change if changes_code else ():
            action()
    finally:
        if new.hardware != current.hardware:
            device.reconfigure(new.hardware.target_file, new.hardware.topology)
        current = new

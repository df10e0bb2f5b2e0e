"""What the device compiles for, and how it behaves."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable
from typing import Any

from tpusim._errors import BadInput
from tpusim._program import Settings, spell_settings

_PRECISIONS = ("default", "high", "highest")


@dataclasses.dataclass(frozen=True)
class Configuration:
    target: str = "tpu-v6e"
    set: tuple[str, ...] = ()
    matmul_precision: str = "default"
    schedule: str = "best"
    eager: bool = False
    strict: bool = False

    @functools.cached_property
    def chip(self) -> tuple[str, int]:
        """The whole target file, and its bytes of HBM."""
        from tpusim import _native

        return _native.resolve_target(self.target, list(self.set))

    @property
    def flags(self) -> tuple[str, ...]:
        return f"--matmul-precision={self.matmul_precision}", f"--schedule={self.schedule}"


current = Configuration()
before_change: list[Callable[[], None]] = []


def configure(
    *,
    target: str | os.PathLike[str] | None = None,
    set: Settings | None = None,
    matmul_precision: str | None = None,
    schedule: str | None = None,
    eager: bool | None = None,
    strict: bool | None = None,
) -> contextlib.AbstractContextManager[Any]:
    """Changes the settings that are given. As a context manager, it changes them back.

    The first four are those of tpuc. With `eager`, each operator runs at once. With `strict`, one
    that would fall back to the CPU raises instead. Recorded work runs first, as it was recorded.
    """
    changes: dict[str, Any] = {
        "target": target and os.fspath(target),
        "set": None if set is None else tuple(spell_settings(set)),
        "matmul_precision": matmul_precision,
        "schedule": schedule,
        "eager": eager,
        "strict": strict,
    }
    for name, choices in [("matmul_precision", _PRECISIONS), ("schedule", ("best", "xla"))]:
        if changes[name] not in (None, *choices):
            raise BadInput(f"{name} is {changes[name]!r}, but must be one of {', '.join(choices)}")
    undo = contextlib.ExitStack()
    undo.callback(_switch_to, current)
    _switch_to(dataclasses.replace(current, **{k: v for k, v in changes.items() if v is not None}))
    return undo


def _switch_to(new: Configuration) -> None:
    global current
    changes_code = (new.chip, new.flags) != (current.chip, current.flags)
    try:
        for action in before_change if changes_code else ():
            action()
    finally:
        current = new

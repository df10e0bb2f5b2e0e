from __future__ import annotations

import functools
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tpusim import _tensors
from tpusim._binding import Binder
from tpusim._signature import Signature

if TYPE_CHECKING:
    from tpusim import _native

Settings = Mapping[str, float]


class TensorSpec(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Result:
    outputs: list[Any]
    """PyTorch tensors if any input was one, else NumPy arrays."""
    counters: dict[str, Any]
    """What `tpusim run --json` writes."""
    summary: str = field(repr=False)
    """What `tpusim run` prints."""


def spell_settings(settings: Settings | None) -> list[str]:
    return [f"{key}={value}" for key, value in (settings or {}).items()]


class Program:
    """A compiled program, from `tpusim.compile` or `tpusim.load`."""

    def __init__(
        self,
        native: _native.Program,
        *,
        from_torch: bool = False,
        sharding: str = "",
    ) -> None:
        self.sharding = sharding
        """The table of what `auto_shard` chose."""
        self._native = native
        self._from_torch = from_torch

    @property
    def target(self) -> str:
        return self._native.target()

    @property
    def topology(self) -> str:
        return self._native.topology()

    @property
    def inputs(self) -> list[TensorSpec]:
        return [TensorSpec(n, t, tuple(s)) for n, t, s in self._native.inputs()]

    @property
    def outputs(self) -> list[TensorSpec]:
        return [TensorSpec(n, t, tuple(s)) for n, t, s in self._native.outputs()]

    def run(
        self, /, *args: Any, set: Settings | None = None, max_cycles: int = 0, **kwargs: Any
    ) -> Result:
        """Computes the outputs. Arguments go as they did to the model, or else by the order or the
        names of `inputs`. A keyword may also replace a weight.

        `set` changes settings that the compiled code does not depend on.
        """
        inputs = self._binder.bind(args, kwargs)
        outputs, counters, summary = self._launch(inputs, False, set, max_cycles, True)
        as_torch = any(map(_tensors.is_torch, inputs.values())) if inputs else self._from_torch
        tensors = [
            _tensors.from_bytes(spec.dtype, spec.shape, data, as_torch=as_torch)
            for spec, data in zip(self.outputs, outputs, strict=True)
        ]
        return Result(tensors, json.loads(counters), summary)

    def time(
        self,
        /,
        *args: Any,
        set: Settings | None = None,
        max_cycles: int = 0,
        all_chips: bool = False,
        **kwargs: Any,
    ) -> dict[str, Any]:
        """The counters of a timing-only run, which needs no inputs and no weights.

        If kernels compute what decides a branch, and all inputs are given, the run computes values
        after all, and its `mode` is "values".
        Chips of a large pod that behave alike are simulated once, unless `all_chips` is set.
        """
        _, text, _ = self._launch(self._binder.bind(args, kwargs), True, set, max_cycles, all_chips)
        counters: dict[str, Any] = json.loads(text)
        return counters

    def save(self, path: str | os.PathLike[str]) -> None:
        self._native.save(path)

    def disassemble(self) -> str:
        return self._native.disassemble()

    def _launch(
        self,
        inputs: dict[str, Any],
        timing_only: bool,
        settings: Settings | None,
        max_cycles: int,
        all_chips: bool,
    ) -> tuple[list[_tensors.Bytes], str, str]:
        raw = {name: _tensors.to_bytes(tensor) for name, tensor in inputs.items()}
        return self._native.run(raw, timing_only, spell_settings(settings), max_cycles, all_chips)

    @functools.cached_property
    def _binder(self) -> Binder:
        types = {name: element for name, element, _ in self._native.arguments()}
        signature = Signature.parse(self._native.signature())
        return Binder(signature, types, [spec.name for spec in self.inputs])


def load_native(path: str | os.PathLike[str]) -> _native.Program:
    # Imported late: loading the system's libstdc++ before a conda torch breaks that torch.
    from tpusim import _native

    return _native.Program.load(path)


def load(path: str | os.PathLike[str]) -> Program:
    """Opens a .tpux file."""
    return Program(load_native(path))

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tpusim import _tensors
from tpusim._errors import BadInput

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
        from_jax: bool = False,
        sharding: str = "",
    ) -> None:
        self.sharding = sharding
        """The table of what `auto_shard` chose."""
        self._native = native
        self._from_torch, self._from_jax = from_torch, from_jax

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
        """Computes the outputs. Inputs go by position or by name.

        `set` changes settings that the compiled code does not depend on.
        """
        inputs = self._bind(args, kwargs)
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

        Chips of a large pod that behave alike are simulated once, unless `all_chips` is set.
        """
        _, text, _ = self._launch(self._bind(args, kwargs), True, set, max_cycles, all_chips)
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

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Names the arguments. Those that export turned into constants are dropped."""
        specs = {spec.name: spec for spec in self.inputs}
        bound = {
            name: value
            for name, value in kwargs.items()
            if name in specs or hasattr(value, "shape")
        }
        free = [name for name in specs if name not in bound]
        # JAX has its own containers, and takes a dict in the order of its keys.
        leaves = sys.modules["jax"].tree.leaves(args) if self._from_jax else _tensors.flatten(args)
        if len(leaves) > len(free):
            leaves = [leaf for leaf in leaves if hasattr(leaf, "shape")]
        if len(leaves) > len(free):
            raise BadInput(
                f"{len(leaves) + len(bound)} inputs were given, "
                f"but the program takes {len(specs)}: {', '.join(specs)}"
            )
        bound.update(zip(free, leaves, strict=False))
        for name, value in bound.items():
            if isinstance(value, int | float):
                bound[name] = np.asarray(value, _tensors.numpy_dtype(specs[name].dtype))
        return bound


def load_native(path: str | os.PathLike[str]) -> _native.Program:
    # Imported late: loading the system's libstdc++ before a conda torch breaks that torch.
    from tpusim import _native

    return _native.Program.load(path)


def load(path: str | os.PathLike[str]) -> Program:
    """Opens a .tpux file."""
    return Program(load_native(path))

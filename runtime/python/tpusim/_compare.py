"""Finds where a module's values on the simulator leave those on the CPU."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tpusim._buffers import Settings
from tpusim._compile import compile

# A few times what rounding alone gives in a deep model.
_TOLERANCES = {"default": 5e-2, "high": 1e-3, "highest": 2e-4}
_WHOLE_MODEL = "(model)"


class SubmoduleError(NamedTuple):
    name: str
    """Its path. A second call of one submodule is "path#2", and the module itself "(model)"."""
    error: float
    """The largest difference in an output, relative to that output's largest magnitude."""


@dataclass(frozen=True, repr=False)
class Comparison:
    submodules: list[SubmoduleError]
    """In the order in which they return."""
    tolerance: float

    @property
    def first_divergence(self) -> str | None:
        return next((name for name, error in self.submodules if error > self.tolerance), None)

    def __repr__(self) -> str:
        first = self.first_divergence
        rows = [
            f"{error:10.2e}  {name}{'  <- diverges' if name == first else ''}"
            for name, error in self.submodules
        ]
        verdict = f"{first} is the first submodule" if first else "no submodule is"
        return "\n".join(
            [f"{'error':>10}  submodule", *rows, f"{verdict} beyond {self.tolerance:g}"]
        )


def compare(
    module: Any,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    target: str | os.PathLike[str] = "tpu-v6e",
    matmul_precision: str = "default",
    set: Settings | None = None,
    flags: Sequence[str] = (),
    tolerance: float | None = None,
    schedule: str | None = None,
) -> Comparison:
    """Runs a module on the CPU and on the simulator, and compares each submodule's outputs.

    Errors carry forward, so the first one beyond `tolerance` is the place to look. By default
    the tolerance follows the precision and the module's types.
    """
    from tpusim._torch import probes
    from tpusim._torch.exporting import example_inputs, without_cache

    args, kwargs = example_inputs(module, args, kwargs)
    options: dict[str, Any] = {"matmul_precision": matmul_precision, "set": set, "flags": flags}
    options["schedule"] = schedule

    def simulate(model: Any, /, *inputs: Any, **named: Any) -> list[Any]:
        return compile(model, inputs, named, target=target, **options).run(*inputs, **named).outputs

    with without_cache(module):
        with probes.Recorder(module) as traced:
            flat = iter(simulate(probes.Probed(module, traced), args, kwargs))
        on_chip = {name: [next(flat) for _ in tensors] for name, tensors in traced.outputs.items()}
        # Probes keep kernels from fusing, so the module itself is checked as it really runs.
        on_chip[""] = simulate(module, *args, **kwargs)
        with probes.Recorder(module) as on_cpu:
            module(*probes.cloned(args), **probes.cloned(kwargs))

    errors = [
        SubmoduleError(name or _WHOLE_MODEL, max(map(probes.error_of, on_chip[name], expected)))
        for name, expected in on_cpu.outputs.items()
        if name in on_chip
    ]
    if tolerance is None:
        is_narrow = any(map(probes.is_narrow, probes.tensors_of(on_cpu.outputs)))
        tolerance = _TOLERANCES["default" if is_narrow else matmul_precision]
    return Comparison(errors, tolerance)

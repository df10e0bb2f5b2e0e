from __future__ import annotations

import _thread
import functools
import json
import os
import signal
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tpusim import _tensors
from tpusim._binding import Binder
from tpusim._buffers import Buffer, Device, Settings, spell_settings
from tpusim._errors import BadInput
from tpusim._signature import Signature, complex_outputs

if TYPE_CHECKING:
    from tpusim import _native


_INTERRUPT_DELAY_S = 0.01


class TensorSpec(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Result:
    outputs: list[Any]
    """Buffers on a device. Otherwise PyTorch tensors if any input was one, else NumPy arrays."""
    counters: dict[str, Any]
    """What `tpusim run --json` writes."""
    summary: str = field(repr=False)
    """What `tpusim run` prints."""
    details: str = field(default="", repr=False)
    """What `tpusim run --details` prints."""


class TimedCounters(dict[str, Any]):
    """The counters, with a `summary` and `details` as in a `Result`."""

    summary = details = ""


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
    def hbm_bytes(self) -> int:
        """What a run needs on each chip."""
        return self._native.hbm_bytes()

    @property
    def inputs(self) -> list[TensorSpec]:
        return [TensorSpec(n, t, tuple(s)) for n, t, s in self._native.inputs()]

    @property
    def outputs(self) -> list[TensorSpec]:
        return [TensorSpec(n, t, tuple(s)) for n, t, s in self._native.outputs()]

    def run(
        self,
        /,
        *args: Any,
        device: Device | None = None,
        set: Settings | None = None,
        max_cycles: int = 0,
        what_if: bool = False,
        **kwargs: Any,
    ) -> Result:
        """Computes the outputs. Arguments go as they did to the model, or else by the order or the
        names of `inputs`. A keyword may also replace a weight.

        On a `device`, arguments may be its buffers, and the outputs are. Without one, `set` changes
        settings that the compiled code does not depend on. `what_if` also times the run with each
        resource twice as fast.
        """
        inputs, device = self._bind(args, kwargs, device)
        self._check_written_inputs(inputs)
        options: dict[str, Any] = {"max_cycles": max_cycles, "what_if": what_if}
        if device and device.timing_only:
            options |= {"timing_only": True, "skew": device.skew}
        launched: list[Any] = []
        try:
            self._launch(launched, inputs, device, set, **options)
            return self._result(launched, inputs, device)
        except KeyboardInterrupt:
            if not (launched and device and callable(signal.getsignal(signal.SIGINT))):
                raise
            # The launch has consumed its donated buffers, so its outputs must reach the caller.
            # The interrupt is repeated once they have.
            result = self._result(launched, inputs, device)
            threading.Timer(_INTERRUPT_DELAY_S, _thread.interrupt_main).start()
            return result

    def time(
        self,
        /,
        *args: Any,
        device: Device | None = None,
        set: Settings | None = None,
        max_cycles: int = 0,
        all_chips: bool = False,
        skew: float | None = None,
        fast_forward: bool = True,
        sample: bool = False,
        what_if: bool = False,
        **kwargs: Any,
    ) -> TimedCounters:
        """The counters of a timing-only run, which needs no inputs and no weights.

        Inputs that decide a branch or an extent are used if they are given. With all inputs, the
        run may compute values after all, and its `mode` is then "values". If it cannot know the
        sizes of a ragged product's groups, it makes the largest `skew` times the mean, and says so
        in `assumptions`.
        Chips of a large pod that behave alike are simulated once, unless `all_chips` is set.
        Without `fast_forward`, it simulates even what repeats exactly, for the same counters.
        With `sample`, it simulates only a few of a model's equal layers, and of the chips.
        On a `device` it counts as a launch, but leaves every buffer as it was, even a donated one.
        """
        inputs, device = self._bind(args, kwargs, device)
        if skew is None:
            skew = device.skew if device else 1
        options = {"timing_only": True, "discard_outputs": True, "all_chips": all_chips}
        options |= {"fast_forward": fast_forward, "what_if": what_if, "sample": sample}
        launched: list[Any] = []
        self._launch(launched, inputs, device, set, max_cycles=max_cycles, skew=skew, **options)
        counters = TimedCounters(json.loads(launched[-1].json()))
        counters.summary, counters.details = launched[-1].summary(), launched[-1].details()
        return counters

    def save(self, path: str | os.PathLike[str]) -> None:
        self._native.save(path)

    def disassemble(self) -> str:
        return self._native.disassemble()

    def _bind(
        self, args: Sequence[Any], kwargs: dict[str, Any], device: object
    ) -> tuple[dict[str, Any], Device | None]:
        if device is None or isinstance(device, Device):
            return self._binder.bind(args, kwargs), device
        if not self._binder.takes("device"):
            raise BadInput(f"device is a {type(device).__name__}, but must be a tpusim.Device")
        # The model has an argument of that name.
        return self._binder.bind(args, kwargs | {"device": device}), None

    def _check_written_inputs(self, inputs: dict[str, Any]) -> None:
        """In PyTorch, a write to one of two such inputs would show in the other."""
        written = {name.removesuffix(".new") for name, *_ in self._native.outputs()}
        first_names: dict[int, str] = {}
        for name, value in inputs.items():
            if address := getattr(value, "data_ptr", int)():
                first = first_names.setdefault(address, name)
                if first != name and written & {first, name}:
                    raise BadInput(
                        f"inputs '{first}' and '{name}' are the same tensor, and the model writes "
                        "to one of them; pass a clone"
                    )

    def _launch(
        self,
        launched: list[Any],
        inputs: dict[str, Any],
        device: Device | None,
        set: Settings | None,
        **options: Any,
    ) -> None:
        """Appends the native outputs to `launched`, and then the counters."""
        from tpusim import _native

        native_options = _native.RunOptions(settings=spell_settings(set), **options)
        raw: dict[str, Any] = {}
        for name, value in inputs.items():
            if isinstance(value, Buffer) and device is None:
                raise BadInput(f"input '{name}' is a Buffer, so pass its device as device=")
            raw[name] = value._native if isinstance(value, Buffer) else _tensors.to_bytes(value)
        if device is not None:
            device._native.run(self._native, raw, native_options, launched)
        else:
            outputs, counters = self._native.run(raw, native_options)
            launched += [*outputs, counters]

    def _result(self, launched: list[Any], inputs: dict[str, Any], device: Device | None) -> Result:
        *outputs, counters = launched
        as_torch = any(map(_is_from_torch, inputs.values())) if inputs else self._from_torch
        complex_ones = complex_outputs(self._native.signature())
        if device is not None:
            outputs = [
                Buffer(buffer, as_torch=as_torch, is_complex=number in complex_ones)
                for number, buffer in enumerate(outputs)
            ]
        else:
            outputs = [
                _tensors.from_bytes(spec.dtype, spec.shape, data, as_torch=as_torch)
                for spec, data in zip(self.outputs, outputs, strict=True)
            ]
            for number in complex_ones:
                outputs[number] = _tensors.as_complex(outputs[number])
        return Result(outputs, json.loads(counters.json()), counters.summary(), counters.details())

    @functools.cached_property
    def _binder(self) -> Binder:
        types = {name: element for name, element, _ in self._native.arguments()}
        signature = Signature.parse(self._native.signature())
        return Binder(signature, types, [spec.name for spec in self.inputs])


def _is_from_torch(value: object) -> bool:
    return value._as_torch if isinstance(value, Buffer) else _tensors.is_torch(value)


def load_native(path: str | os.PathLike[str]) -> _native.Program:
    # Imported late: loading the system's libstdc++ before a conda torch breaks that torch.
    from tpusim import _native

    return _native.Program.load(path)


def load(path: str | os.PathLike[str]) -> Program:
    """Opens a .tpux file."""
    return Program(load_native(path))

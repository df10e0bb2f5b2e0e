"""A simulated device, and the buffers that stay in its HBM from launch to launch."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tpusim import _tensors
from tpusim._errors import BadInput
from tpusim._signature import values_of

if TYPE_CHECKING:
    from tpusim import _native

Settings = Mapping[str, float]


def spell_settings(settings: Settings | None) -> list[str]:
    return [f"{key}={value}" for key, value in (settings or {}).items()]


class MemoryUse(NamedTuple):
    """The HBM of one chip. All chips of a pod hold the same number of bytes."""

    used_bytes: int
    peak_bytes: int
    capacity_bytes: int


class Buffer:
    """A tensor in a device's HBM, from `Device.put` or from a launch. It is freed when dropped."""

    def __init__(self, native: _native.Buffer, *, as_torch: bool, is_complex: bool = False) -> None:
        self._native, self._as_torch, self._is_complex = native, as_torch, is_complex
        self._element, shape = native.type()
        self.shape = tuple(shape[:-1] if is_complex else shape)

    def _tensor(self, shape: Sequence[int], data: _tensors.Bytes, *, as_torch: bool) -> Any:
        if not self._is_complex:
            return _tensors.from_bytes(self._element, shape, data, as_torch=as_torch)
        return _tensors.as_complex(_tensors.from_bytes("f32", [*shape, 2], data, as_torch=as_torch))

    @property
    def dtype(self) -> Any:
        """That of the tensor that `get` returns."""
        no_bytes = np.empty(0, np.uint8)
        return self._tensor([0], no_bytes, as_torch=self._as_torch).dtype

    def get(self) -> Any:
        """A copy on the host: a PyTorch tensor if the buffer came from one, else a NumPy array."""
        data = self._native.get()
        return self._tensor(self.shape, data, as_torch=self._as_torch)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __eq__(self, other: object) -> Any:
        """Compares the values, as arrays do, so that `if token == end:` works."""
        return np.asarray(self) == np.asarray(other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    __hash__ = object.__hash__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        data = self._native.get()
        array = self._tensor(self.shape, data, as_torch=False)
        return np.asarray(array, dtype)

    def __repr__(self) -> str:
        return f"<tpusim.Buffer {self._element}{list(self.shape)}>"


class Device:
    """One chip or a pod, whose HBM keeps its contents from launch to launch.

    `target`, `set` and `topology` are as for `tpusim.compile`. With `timing_only`, its launches
    compute no values, so they need no weights, and their outputs are buffers without values.
    `skew` is as for `Program.time`.
    """

    def __init__(
        self,
        target: str | os.PathLike[str] = "tpu-v6e",
        topology: str | int | None = None,
        *,
        set: Settings | None = None,
        timing_only: bool = False,
        skew: float = 1,
    ) -> None:
        from tpusim import _native

        pod = "1" if topology is None else str(topology)
        self._native = _native.Device(os.fspath(target), spell_settings(set), pod)
        self.timing_only = timing_only
        self.skew = skew

    @property
    def target(self) -> str:
        return self._native.target()

    @property
    def topology(self) -> str:
        return self._native.topology()

    @property
    def counters(self) -> dict[str, Any]:
        """All its launches so far, one after another, as `tpusim run --json` would write them."""
        counters: dict[str, Any] = json.loads(self._native.counters().json())
        return counters

    @property
    def summary(self) -> str:
        """The same, as `tpusim run` would print them."""
        return self._native.counters().summary()

    @property
    def memory(self) -> MemoryUse:
        return MemoryUse(*self._native.memory())

    def put(self, tensor: Any) -> Buffer:
        """Copies a NumPy, PyTorch or JAX tensor into HBM. A meta tensor is only allocated."""
        if isinstance(tensor, Buffer):
            raise BadInput(f"{tensor} is on a device already; put(buffer.get()) makes a copy")
        if getattr(tensor, "is_meta", False):
            return self.allocate(tensor.shape, tensor.dtype)
        native = self._native.put(
            _tensors.to_bytes(values_of(tensor)[0][1] if hasattr(tensor, "dtype") else tensor)
        )
        is_complex = _tensors.element_name(getattr(tensor, "dtype", "")) == "complex64"
        return Buffer(native, as_torch=_tensors.is_torch(tensor), is_complex=is_complex)

    def allocate(self, shape: Sequence[int], dtype: Any) -> Buffer:
        """A buffer without values, for timing. `dtype` is NumPy's, PyTorch's, or as in "bf16"."""
        as_torch = "torch" in sys.modules and isinstance(dtype, sys.modules["torch"].dtype)
        element = _tensors.element_name(
            dtype if as_torch or isinstance(dtype, str) else np.dtype(dtype).name
        )
        return Buffer(
            self._native.allocate(element, np.atleast_1d(shape).tolist()), as_torch=as_torch
        )

    def __repr__(self) -> str:
        return f"<tpusim.Device {self.target} {self.topology}>"

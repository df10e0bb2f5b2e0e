"""The host draws a seed for each random operator. The chip makes the numbers from it."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

_CpuGenerator = torch._C.Generator


class _GeneratorType(type(_CpuGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        is_builtin = cls is Generator and isinstance(instance, _CpuGenerator)
        return is_builtin or bool(super().__instancecheck__(instance))


class Generator(_CpuGenerator, metaclass=_GeneratorType):
    """Stands in for `torch.Generator`, which a backend in Python cannot extend.

    One for the TPU is a generator of the CPU underneath.
    """

    _is_ours = False

    def __new__(cls, device: Any = "cpu") -> Any:
        is_ours = device is not None and torch.device(device).type == "tpu"
        if cls is Generator and not is_ours:
            return _CpuGenerator(device)
        generator = super().__new__(cls, "cpu" if is_ours else device)  # type: ignore[call-arg]
        generator._is_ours = is_ours
        return generator

    def __init__(self, device: Any = "cpu") -> None:
        """Subclasses may pass their device on."""

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return torch.device("tpu", 0) if self._is_ours else super().device

    def __reduce__(self) -> Any:
        return type(self), (self.device,), super().__reduce__()[2]

    def clone_state(self) -> Any:
        return Generator(self.device).set_state(self.get_state())


# The device has no name yet, so this one is marked by hand.
default_generator = _CpuGenerator.__new__(Generator).manual_seed(torch.initial_seed())
default_generator._is_ours = True  # type: ignore[attr-defined]


def draw_seed(given: torch.Generator | None) -> int:
    return int(torch.randint(2**62, (), generator=given or default_generator, device="cpu"))


@contextlib.contextmanager
def in_place_of_the_cpus() -> Iterator[None]:
    """What would draw from the CPU's default generator draws from the device's."""
    host = torch.get_rng_state()
    torch.set_rng_state(default_generator.get_state())
    try:
        yield
    finally:
        default_generator.set_state(torch.get_rng_state())
        torch.set_rng_state(host)

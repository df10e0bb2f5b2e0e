"""The host draws a seed for each random operator. The chip makes the numbers from it."""

from typing import Any

import torch

_CpuGenerator = torch._C.Generator
default_generator = _CpuGenerator().manual_seed(torch.initial_seed())


class _DeviceGenerator(_CpuGenerator):
    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return torch.device("tpu", 0)


class _GeneratorType(type(_CpuGenerator)):  # type: ignore[misc]
    def __call__(cls, device: Any = "cpu") -> torch.Generator:
        is_ours = device is not None and torch.device(device).type == "tpu"
        return _DeviceGenerator() if is_ours else _CpuGenerator(device)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _CpuGenerator)


class Generator(_CpuGenerator, metaclass=_GeneratorType):
    """Stands in for `torch.Generator`, which a backend in Python cannot extend."""


def generator_for(given: torch.Generator | None) -> torch.Generator:
    return default_generator if given is None else given


def draw_seed(given: torch.Generator | None) -> int:
    return int(torch.randint(2**62, (), generator=generator_for(given), device="cpu"))

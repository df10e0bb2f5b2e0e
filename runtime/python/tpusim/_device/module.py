"""`torch.tpu`: what PyTorch and its libraries ask of a device."""

import contextlib
from typing import Any

import torch

from tpusim._device import settings
from tpusim._device.generators import default_generator
from tpusim._device.launch import sync

default_generators = (default_generator,)
# Without this, `torch.utils.checkpoint` would not replay the device's random numbers.
_initialized = True


def is_available() -> bool:
    return True


is_initialized = is_bf16_supported = is_available


def _is_in_bad_fork() -> bool:
    return False


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Any) -> None:
    index = device if isinstance(device, int) else torch.device(device).index
    if index and index > 0:
        raise RuntimeError(f"there is no device tpu:{index}; the only one is tpu:0")


def device(which: Any) -> contextlib.AbstractContextManager[None]:
    set_device(which or 0)
    return contextlib.nullcontext()


def get_device_name(device: Any = None) -> str:
    return settings.current.target


def synchronize(device: Any = None) -> None:
    sync()


def empty_cache() -> None:
    """Memory is freed with its last tensor, so there is none to release."""


def memory_allocated(device: Any = None) -> int:
    sync()
    return settings.device.buffer_bytes()


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.bfloat16, torch.float16]


def manual_seed(seed: int) -> None:
    default_generator.manual_seed(seed)


manual_seed_all = manual_seed


def seed() -> None:
    default_generator.seed()


seed_all = seed


def initial_seed() -> int:
    return default_generator.initial_seed()


def get_rng_state(device: Any = None) -> torch.Tensor:
    return default_generator.get_state()


def set_rng_state(state: torch.Tensor, device: Any = None) -> None:
    default_generator.set_state(state.cpu())

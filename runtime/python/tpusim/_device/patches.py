"""Replaces the parts of PyTorch for which a backend in Python has no hook."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from tpusim._device import generators, module, storage


class DeviceGuard(torch._C._acc.DeviceGuard):
    """Autograd asks it for its type in a destructor, even while a hook's exception is set.

    Python would raise a SystemError from that, and end the process. So the guard takes the
    exception, for `backward` to raise.
    """

    taken: BaseException | None = None

    def type_(self) -> Any:
        try:
            _noticing_exceptions()
        except SystemError as error:
            DeviceGuard.taken = error.__cause__
        return _DEVICE_TYPE


_DEVICE_TYPE = torch._C._autograd.DeviceType.PrivateUse1
# The interpreter checks for a stray exception after a call of this kind.
_noticing_exceptions = functools.partial(int)


def _run_backward(original: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(*args, **kwargs)
    except Exception:
        taken, DeviceGuard.taken = DeviceGuard.taken, None
        if taken is None:
            raise
        raise taken from taken.__cause__


def _format_elements(original: Any, tensor: torch.Tensor, indent: int) -> Any:
    """Choosing the digits is the host's work."""
    return original(tensor.cpu() if storage.is_on_device(tensor) else tensor, indent)


def _bytes_of(stored: torch.UntypedStorage) -> torch.Tensor:
    return storage.whole_of(stored, torch.uint8)


def _storage_item(stored: torch.UntypedStorage, index: int | slice) -> Any:
    if isinstance(index, slice):
        raise NotImplementedError("a storage on the TPU cannot be sliced; slice a tensor")
    return _bytes_of(stored)[index].item()


def _refuse(*_: Any) -> None:
    raise RuntimeError("a storage on the TPU has no host memory; use its .cpu()")


# PyTorch's own methods would follow the storage's address, or its allocator, and it has neither.
_STORAGE_METHODS: dict[str, Callable[..., Any]] = {
    "clone": lambda stored: storage.whole_of(stored).clone().untyped_storage(),
    "new": lambda stored: _bytes_of(stored).new_empty(0).untyped_storage(),
    "resize_": storage.resize,
    "__getitem__": _storage_item,
    "_byteswap": _refuse,
}


def _on_storage(ours: Any, original: Any, stored: Any, *args: Any) -> Any:
    return (ours if stored.device.type == "tpu" else original)(stored, *args)


def _new_storage(kind: type, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's own would follow a null pointer."""
    if (device := kwargs.get("device")) is not None and torch.device(device).type == "tpu":
        raise RuntimeError("a storage on the TPU comes only with a tensor; move or make one")
    return torch._C.StorageBase.__new__(kind, *args, **kwargs)


def _wrap(owner: Any, name: str, wrapper: Any) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *a, **k: wrapper(original, *a, **k)))


def apply() -> None:
    for owner, name, replacement in [
        (torch, "Generator", generators.Generator),
        (torch.UntypedStorage, "__new__", staticmethod(_new_storage)),
        (torch.accelerator, "synchronize", module.synchronize),
        (torch.accelerator, "empty_cache", module.empty_cache),
        (torch.accelerator, "memory_allocated", module.memory_allocated),
        # By this name, attention layers would take us for a device with their fused kernels.
        (torch.utils.backend_registration, "_privateuse1_backend_name", "privateuseone"),
    ]:
        setattr(owner, name, replacement)
    _wrap(torch.autograd, "_engine_run_backward", _run_backward)
    _wrap(torch._tensor_str, "_tensor_str", _format_elements)
    for name, ours in _STORAGE_METHODS.items():
        _wrap(torch.UntypedStorage, name, functools.partial(_on_storage, ours))

"""Runs an operator on the CPU, and says so."""

import warnings
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from tpusim._device import metrics, settings, storage
from tpusim._device.generators import generator_for
from tpusim._errors import Error
from tpusim._torch.places import current_source


class FallbackError(Error, RuntimeError):
    """An operator cannot run on the device, and the setting `strict` keeps it from the CPU."""


class FallbackWarning(UserWarning):
    """An operator ran on the CPU, so its time is not in the cycles."""


_warned: set[str] = set()


def _announce(name: str, cause: str) -> None:
    file, line = current_source()
    if settings.current.strict:
        raise FallbackError(f"{file}:{line}: {name} cannot run on the TPU: {cause}")
    metrics.count(name)
    if name not in _warned:
        _warned.add(name)
        message = f"{name} runs on the CPU, and its time is not in the cycles: {cause}"
        warnings.warn_explicit(message, FallbackWarning, file, line)


def run_on_cpu(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], cause: str) -> Any:
    _announce(op._schema.name, cause)
    originals: dict[int, torch.Tensor] = {}

    def to_host(value: Any) -> Any:
        if isinstance(value, torch.device):
            return torch.device("cpu")
        if not storage.is_on_device(value):
            return value
        copy = storage.download(value)
        originals[id(copy)] = value
        return copy

    args, kwargs = tree_map(to_host, (args, kwargs))
    given = dict(zip((argument.name for argument in op._schema.arguments), args, strict=False))
    if any(a.name == "generator" and a.kwarg_only for a in op._schema.arguments):
        kwargs["generator"] = generator_for(kwargs.get("generator"))
    result = op(*args, **kwargs)

    for argument in op._schema.arguments:
        is_written = argument.alias_info and argument.alias_info.is_write
        for copy in tree_leaves((given | kwargs).get(argument.name)) if is_written else ():
            if (original := originals.get(id(copy))) is not None:
                if original.shape != copy.shape:
                    original.resize_(copy.shape)
                storage.copy_from_host(original, copy)

    def to_device(tensor: torch.Tensor) -> torch.Tensor:
        is_alias = id(tensor) in originals and op._schema.is_mutable
        return originals[id(tensor)] if is_alias else storage.to_device(tensor)

    return tree_map_only(torch.Tensor, to_device, result)

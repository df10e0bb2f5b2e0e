"""Runs an operator on the CPU, and says so."""

import contextlib
import warnings
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from tpusim._device import generators, launch, metrics, settings, storage
from tpusim._errors import Error
from tpusim._torch.arguments import is_a_gap_of_the_cpu
from tpusim._torch.places import current_source


class FallbackError(Error, RuntimeError):
    """An operator cannot run on the device, and the setting `strict` keeps it from the CPU."""


class FallbackWarning(UserWarning):
    """An operator ran on the CPU, so its time is not in the cycles."""


_warned: set[str] = set()


def _announce(name: str, cause: str) -> None:
    metrics.count(name)
    if name not in _warned:
        _warned.add(name)
        message = f"{name} runs on the CPU, and its time is not in the cycles: {cause}"
        warnings.warn_explicit(message, FallbackWarning, *current_source())


class _HostCall:
    """An operator with copies of its arguments on the CPU."""

    def __init__(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        # The CPU's backward kernels trust that the forward pass has checked their indices.
        launch.run_checks()
        self._op = op
        tensors = {id(x): x for x in tree_leaves((args, kwargs)) if storage.is_on_device(x)}
        copies = dict(zip(tensors, storage.download_together(list(tensors.values())), strict=True))
        self.originals = {id(copies[key]): tensor for key, tensor in tensors.items()}
        self._args, self._kwargs = tree_map(
            lambda x: torch.device("cpu") if isinstance(x, torch.device) else copies.get(id(x), x),
            (args, kwargs),
        )

    def run(self) -> Any:
        is_random = torch.Tag.nondeterministic_seeded in self._op.tags
        drawing = generators.in_place_of_the_cpus() if is_random else contextlib.nullcontext()
        with drawing, torch._C._DisableAutocast():
            return self._op(*self._args, **self._kwargs)

    def write_back(self) -> None:
        names = (argument.name for argument in self._op._schema.arguments)
        # Unlike the schema itself, this knows that batch norm writes its running statistics.
        schema = torch._C._SchemaInfo(self._op._schema)
        for name, value in (dict(zip(names, self._args, strict=False)) | self._kwargs).items():
            for copy in tree_leaves(value) if schema.is_mutable(name) else ():
                if (original := self.originals.get(id(copy))) is not None:
                    if original.shape != copy.shape:
                        original.resize_(copy.shape)
                    storage.copy_from_host(original, copy)


def raise_if_the_cpu_does(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Keeps nothing of the run, so it is no fallback."""
    with warnings.catch_warnings(action="ignore"):
        try:
            _HostCall(op, args, kwargs).run()
        except NotImplementedError as error:
            if not is_a_gap_of_the_cpu(error):
                raise


def run_on_cpu(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], cause: str) -> Any:
    name = op._schema.name
    if settings.current.strict:
        file, line = current_source()
        raise FallbackError(f"{file}:{line}: {name} cannot run on the TPU: {cause}")
    call = _HostCall(op, args, kwargs)
    result = call.run()
    _announce(name, cause)
    call.write_back()

    def to_device(tensor: Tensor) -> Tensor:
        is_alias = id(tensor) in call.originals and op._schema.is_mutable
        return call.originals[id(tensor)] if is_alias else storage.to_device(tensor)

    return tree_map_only(Tensor, to_device, result)

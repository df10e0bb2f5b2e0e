"""Makes the outputs of every submodule results of the model."""

import functools
import math
from collections import Counter
from typing import Any, Self

import torch
from torch.utils import _pytree as pytree


def tensors_of(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def cloned(tree: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, torch.clone, tree)


class Recorder:
    """While entered, gathers each submodule's output tensors in the order of their return."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.outputs: dict[str, list[torch.Tensor]] = {}
        self._module = module
        self._calls: Counter[str] = Counter()

    def __enter__(self) -> Self:
        self._hooks = [
            part.register_forward_hook(functools.partial(self._record, path))
            for path, part in self._module.named_modules()
        ]
        return self

    def __exit__(self, *_: object) -> None:
        for hook in self._hooks:
            hook.remove()

    def _record(self, path: str, _module: Any, _inputs: Any, result: Any) -> None:
        self._calls[path] += 1
        name = f"{path}#{self._calls[path]}" if self._calls[path] > 1 else path
        # Copies, since a later operator may work in place.
        if tensors := [tensor.detach().clone() for tensor in tensors_of(result)]:
            self.outputs[name] = tensors


class Probed(torch.nn.Module):
    """Returns all that a recorder of the module sees."""

    def __init__(self, module: torch.nn.Module, recorder: Recorder) -> None:
        super().__init__()
        self.module = module
        self.recorder = recorder

    def forward(self, args: Any, kwargs: Any) -> list[torch.Tensor]:
        self.module(*args, **kwargs)
        return tensors_of(self.recorder.outputs)


def is_narrow(tensor: torch.Tensor) -> bool:
    return tensor.dtype in (torch.bfloat16, torch.float16)


def error_of(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """Infinite if only one has a NaN or an infinity somewhere, or only `expected` is all zeros."""
    actual, expected = actual.double(), expected.double()
    if actual.shape != expected.shape:
        return math.inf
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    if same.all():
        return 0
    difference = (actual - expected)[~same].abs().nan_to_num(math.inf, math.inf).max()
    return float(difference / expected.nan_to_num(0, 0, 0).abs().max())

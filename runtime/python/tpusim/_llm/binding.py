"""Gives a model recorded tensors in place of its weights, for the length of one step."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from tpusim._llm.collectives import Gathered
from tpusim._llm.layouts import Axes, Spec
from tpusim._llm.program_text import StepRecorder


class Weight(NamedTuple):
    """One of the model's parameters, as the program stores it."""

    name: str
    original: Tensor
    stored: Tensor
    spec: Spec
    gathered_dim: int | None
    copies: Axes
    """The manual axes along which all chips store the same."""

    @property
    def module(self) -> str:
        return self.name.rpartition(".")[0]


@contextlib.contextmanager
def replacing(owner: dict[str, Any], name: str, value: Any) -> Iterator[None]:
    before = {name: owner[name]} if name in owner else {}
    owner[name] = value
    try:
        yield
    finally:
        del owner[name]
        owner |= before


@contextlib.contextmanager
def _restoring(owner: dict[str, Any]) -> Iterator[None]:
    """Some models keep what they compute in an attribute or a buffer, for their next call."""
    before = dict(owner)
    try:
        yield
    finally:
        owner.clear()
        owner |= before


def layers_of(model: Any) -> list[nn.Module]:
    """Transformers marks them. A model from elsewhere has them in its longest list."""
    lists = [module for module in model.modules() if isinstance(module, nn.ModuleList)]
    marked: list[nn.Module] = [
        x for some in lists for x in some if isinstance(x, GradientCheckpointingLayer)
    ]
    return marked or list(max(lists, key=len, default=[]))


class Binding:
    """With a `stored_type`, the weights are state that the step renews, and have that type."""

    def __init__(
        self, model: Any, recorder: StepRecorder, stored_type: torch.dtype | None = None
    ) -> None:
        self._model, self.recorder = model, recorder
        self._weights: dict[int, Weight] = {}
        layout, mark = recorder.layout, "tpu.donated" if stored_type else "tpu.weight"
        for name, original in model.named_parameters():
            spec, dim = layout.of_weight(original)
            part = layout.part_of(original.shape, spec)
            stored = recorder.argument(name, part, stored_type or original.dtype, spec, mark)
            copies = tuple(a for a in layout.manual if not any(a in axes for axes in spec))
            self._weights[id(original)] = Weight(name, original, stored, spec, dim, copies)
        self._buffers = {
            id(x): recorder.argument(name, x.shape, x.dtype, ((),) * x.dim(), "tpu.weight")
            for name, x in model.named_buffers()
        }
        # Each place that holds a parameter, by the layer around it. None stands for no layer.
        owners = {id(m): layer for layer in layers_of(model) for m in layer.modules()}
        self._places: dict[nn.Module | None, list[tuple[dict[str, Any], str, Weight]]] = {}
        for module in model.modules():
            self._places.setdefault(owners.get(id(module)), []).extend(
                (module._parameters, name, self._weights[id(x)])
                for name, x in module._parameters.items()
                if x is not None
            )

    @property
    def weights(self) -> list[Weight]:
        return list(self._weights.values())

    def weights_of(self, layer: nn.Module | None) -> list[Weight]:
        return list({weight.name: weight for *_, weight in self._places[layer]}.values())

    @contextlib.contextmanager
    def gathered(self, layer: nn.Module | None) -> Iterator[list[Tensor]]:
        """Gives a layer, or what lies outside all layers, its whole weights in the model's type."""
        wholes = {weight.name: self._whole(weight) for weight in self.weights_of(layer)}
        for owner, name, weight in self._places[layer]:
            owner[name] = wholes[weight.name]
        try:
            yield list(wholes.values())
        finally:
            for owner, name, weight in self._places[layer]:
                owner[name] = weight.original

    @contextlib.contextmanager
    def bound(self, run_layer: Callable[..., Any] | None = None) -> Iterator[list[Tensor]]:
        """Yields the weights outside the layers. `run_layer` takes a layer, its `forward`, and the
        arguments of that."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.recorder.recording(self._model))
            for module in self._model.modules():
                stack.enter_context(_restoring(vars(module)))
                stack.enter_context(_restoring(module._buffers))
                for name, x in list(module._buffers.items()):
                    module._buffers[name] = None if x is None else self._buffers[id(x)]
            for layer in layers_of(self._model):
                forward = functools.partial(run_layer or self._run_layer, layer, layer.forward)
                stack.enter_context(replacing(vars(layer), "forward", forward))
            yield stack.enter_context(self.gathered(None))

    def _run_layer(self, layer: nn.Module, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self.gathered(layer):
            return forward(*args, **kwargs)

    def _whole(self, weight: Weight) -> Tensor:
        dim = weight.gathered_dim
        axes = () if dim is None else weight.spec[dim]
        with self.recorder.inside(weight.module):
            part = weight.stored.to(weight.original.dtype)
            if not axes and not part.requires_grad:
                return part
            whole: Tensor = Gathered.apply(part, dim, axes, weight.copies)
            return whole

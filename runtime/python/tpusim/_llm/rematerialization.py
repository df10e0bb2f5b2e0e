"""Makes the backward pass of each layer compute again what its forward pass has not kept.

When the backward pass reaches a layer, we copy the ops that the layer has recorded, and from then
on read the copies' results. The copies take their inputs through optimization barriers, as under
`jax.checkpoint`, so that the compiler cannot merge them with the originals.

    none      only the gathering of sharded weights is repeated
    full      the whole layer is, from its input
    offload   so too, but its input and its attention's inputs come back from the host
"""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tpusim._llm.binding import Binding
from tpusim._llm.program_text import StepRecorder, recorder_of
from tpusim._torch.graph import Value
from tpusim._torch.recording import memory_of

_NAME = re.compile(r"%v(\d+)(_\d+)|%arg\d+|#loc\d+")


class _Resumed(torch.autograd.Function):
    """Passes a layer's output on, and its gradient through `resume`."""

    @staticmethod
    def forward(context: Any, output: Tensor, resume: Callable[[Tensor], Tensor]) -> Tensor:
        context.resume = resume
        return output.view_as(output)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.resume(gradients[0]), None


def _barrier(values: Sequence[Value]) -> list[Value]:
    types = [(value.shape, value.dtype) for value in values]
    return values[0].graph.emit_several("optimization_barrier", values, types)


def fence(tensors: Sequence[Tensor]) -> None:
    """Has them computed by this point of the program."""
    values = [memory_of(tensor).value for tensor in tensors]
    fenced = zip(values, _barrier(values), strict=True)
    recorder_of(tensors[0]).replacements |= {old.name: new.name for old, new in fenced}


def _placed(value: Value, memory: str) -> Value:
    """As JAX writes it."""
    target = 'call_target_name = "annotate_device_placement"'
    place = f' {{mhlo.frontend_attributes = {{_xla_buffer_placement = "{memory}"}}}}'
    return value.graph.emit("custom_call", [value], value.shape, value.dtype, target, place)


def _repeat(recorder: StepRecorder, numbers: range, replaced: dict[str, str]) -> None:
    """Appends copies of the ops with these numbers, which read `replaced` values by other names."""
    lines = recorder.graph.lines
    shift, places = len(lines) - numbers.start, list(recorder.locations)

    def define(name: re.Match[str]) -> str:
        copy = f"%v{int(name[1]) + shift}{name[2]}"
        recorder.replacements[name[0]] = replaced.get(name[0], copy)
        return copy

    def use(name: re.Match[str]) -> str:
        if name[0] not in replaced and name[0].startswith("#"):
            place = places[int(name[0].removeprefix("#loc"))]
            replaced[name[0]] = recorder.alias_of(dataclasses.replace(place, is_backward=True))
        if name[0] in replaced:
            return replaced[name[0]]
        return f"%v{int(name[1]) + shift}{name[2]}" if int(name[1] or -1) in numbers else name[0]

    for line in lines[numbers.start : numbers.stop]:
        split = line.index("=") if line.startswith("%") else 0
        lines.append(_NAME.sub(define, line[:split]) + _NAME.sub(use, line[split:]))


def run_layer(
    binding: Binding, policy: str, layer: nn.Module, forward: Any, /, *args: Any, **kwargs: Any
) -> Any:
    recorder, weights = binding.recorder, binding.weights_of(layer)
    lines = recorder.graph.lines
    first, entering = len(lines), memory_of(args[0] if args else kwargs["hidden_states"]).value
    recorder.offloaded = [] if policy == "offload" else None
    with binding.gathered(layer):
        gathers = range(first, len(lines))
        outputs = forward(*args, **kwargs)
    repeated = gathers if policy == "none" else range(first, len(lines))
    if policy == "none" and all(weight.gathered_dim is None for weight in weights):
        return outputs
    on_host = {}
    if recorder.offloaded is not None:
        recorder.locate("offload")
        for value in (entering, *(memory_of(x).value for x in recorder.offloaded)):
            on_host[value.name] = _placed(value, "pinned_host")

    def resume(gradient: Tensor) -> Tensor:
        recorder.locate("rematerialization")
        stored = [memory_of(weight.stored).value for weight in weights]
        replaced = {x.name: y.name for x, y in zip(stored, _barrier(stored), strict=True)}
        kept = {name: _placed(value, "device").name for name, value in on_host.items()}
        if policy == "full":
            hidden, arriving = _barrier([entering, recorder.read(gradient)])
            kept, gradient = {entering.name: hidden.name}, recorder.tensor_of(arriving)
        recorder.replacements |= kept
        _repeat(recorder, repeated, replaced | kept)
        return gradient

    if isinstance(outputs, Tensor):
        return _Resumed.apply(outputs, resume)
    return _Resumed.apply(outputs[0], resume), *outputs[1:]

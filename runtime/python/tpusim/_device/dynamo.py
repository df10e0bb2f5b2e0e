"""The backend of `torch.compile`. Each graph becomes one program, and so does its backward."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule
from torch.fx.node import map_aggregate
from torch.utils._pytree import tree_map_only

from tpusim._device import storage
from tpusim._device.launch import sync


def compile_graph(graph: GraphModule, examples: Sequence[Any], **_: Any) -> Callable[..., Any]:
    """Autograd records the backward pass on the device, as it does without torch.compile."""
    on_host = not any(map(storage.is_on_device, examples)) and not _names_device(graph)
    if on_host:
        _move_to_device(graph)

    def run(*inputs: Any) -> Any:
        sync()
        results = _run_for_host(graph, inputs) if on_host else graph.forward(*inputs)
        sync()
        return results

    return run


def _names_device(graph: GraphModule) -> bool:
    return any(storage.is_on_device(node.meta.get("example_value")) for node in graph.graph.nodes)


def _move_to_device(graph: GraphModule) -> None:
    def moved(value: Any) -> Any:
        is_cpu = isinstance(value, str | torch.device) and str(value) == "cpu"
        return torch.device("tpu", 0) if is_cpu else value

    for node in graph.graph.nodes:
        node.args, node.kwargs = map_aggregate(node.args, moved), map_aggregate(node.kwargs, moved)
    graph.recompile()


def _run_for_host(graph: GraphModule, inputs: Sequence[Any]) -> Any:
    """A model on the CPU has its tensors sent over, and its results and writes brought back."""
    moved = tree_map_only(torch.Tensor, lambda x: x.to("tpu"), list(inputs))
    pairs = [(x, y) for x, y in zip(inputs, moved, strict=True) if isinstance(x, torch.Tensor)]
    before = [storage.memory_of(y).node for _, y in pairs]
    with torch.device("tpu"):
        results = graph.forward(*moved)
    for (original, copy), node in zip(pairs, before, strict=True):
        if storage.memory_of(copy).node is not node:
            (original.data if original.is_leaf else original).copy_(copy)
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, results)

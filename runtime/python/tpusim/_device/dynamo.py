"""The backend of `torch.compile`. Each graph becomes one program, and so does its backward."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch.fx import GraphModule, Interpreter
from torch.utils._pytree import tree_leaves, tree_map_only

from tpusim._device import storage
from tpusim._device.launch import sync
from tpusim._device.nodes import Memory
from tpusim._errors import BadInput
from tpusim._torch.strides import Layout


def compile_graph(
    graph: GraphModule, examples: Sequence[Any], mode: str = "default", options: Any = None
) -> Callable[..., Any]:
    """For tensors on the device, autograd records the backward pass as it does without Dynamo.

    A graph for the CPU is traced there first, which settles autocast, writes to inputs, aliases and
    the backward pass just as the CPU would. Only the resulting ATen operators go to the device.
    Every `mode` gives the same program.
    """
    if options:
        raise BadInput(
            f"the backend has no options, such as {list(options)}; see torch_tpu.configure"
        )
    values = (node.meta.get("example_value") for node in graph.graph.nodes)
    if not any(map(storage.is_on_device, tree_leaves([*examples, *values]))):
        compiled: Callable[..., Any] = aot_autograd(fw_compiler=_for_host)(graph, examples)
        return compiled

    def run(*inputs: Any) -> Any:
        sync()
        results = graph.forward(*inputs)
        sync()
        return results

    return run


def _for_host(graph: GraphModule, _examples: Sequence[Any]) -> Any:
    return make_boxed_func(lambda *inputs: _Visit(graph).run_from_host(inputs))


class _Visit(Interpreter):
    """One run of a graph without side effects, whose inputs and results are on the CPU.

    They keep their strides and their aliases, since the graph and its caller count on both.
    """

    def __init__(self, graph: GraphModule) -> None:
        super().__init__(graph)
        self.extra_traceback = False
        # Where each memory's first element lies on the CPU.
        self._homes: dict[Memory, Tensor] = {}

    def run_from_host(self, inputs: Sequence[Any]) -> Any:
        sync()
        with torch.no_grad():
            results = self.run(*tree_map_only(Tensor, self._sent, inputs))
            sync()
            return tree_map_only(Tensor, self._brought_back, results)

    def _sent(self, tensor: Tensor) -> Tensor:
        layout = Layout.of(tensor)._replace(offset=0)
        if layout.dense_order() is not None or tensor.numel() == 0:
            moved = storage.to_device(tensor)
        else:
            moved = storage.to_device(tensor.as_strided([layout.span()], [1])).as_strided(*layout)
        if not (tensor.is_conj() or tensor.is_neg()):
            self._homes[storage.memory_of(moved)] = tensor
        return moved

    def _brought_back(self, tensor: Tensor) -> Tensor:
        if tensor.is_cpu:  # The token that orders operators with side effects.
            return tensor
        memory, layout = storage.memory_of(tensor), Layout.of(tensor)
        if tensor.dtype != memory.spec.dtype or tensor.is_conj() or tensor.is_neg():
            return storage.download(tensor)
        if memory not in self._homes:
            self._homes[memory] = storage.download(storage.whole_of(tensor.untyped_storage()))
        home = self._homes[memory]
        offset = home.storage_offset() + layout.offset
        return home.as_strided(layout.shape, layout.strides, offset).detach()

    def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
        found = super().get_attr(target, args, kwargs)
        if isinstance(found, GraphModule):  # The body of a branch or a loop.
            return lambda *operands: _Visit(found).run(*operands)
        return self._sent(found) if isinstance(found, Tensor) else found

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        arguments = target._schema.arguments if isinstance(target, torch._ops.OpOverload) else ()
        if any(argument.name == "device" and argument.kwarg_only for argument in arguments):
            kwargs = {**kwargs, "device": torch.device("tpu", 0)}
        return target(*args, **kwargs)

"""Cases from ModuleInfo and OptimizerInfo, PyTorch's databases of layers and of optimizers."""

import copy
import functools
from typing import Any

import torch
from torch import Tensor
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import optim_db
from torch.utils._pytree import tree_map_only

from torch_coverage.cases import Case, summary_of
from torch_coverage.operators import gradients_of

_STEPS = 4


@functools.cache
def layers() -> dict[str, Any]:
    return {entry.name: entry for entry in module_db}


@functools.cache
def optimizers() -> dict[str, Any]:
    """SparseAdam needs sparse tensors."""
    return {entry.name: entry for entry in optim_db if not entry.only_supports_sparse_grads}


def _layer_case(entry: Any, sample: Any, is_training: bool, compiles: bool) -> Case:
    made, given = sample.constructor_input, sample.forward_input
    layer: Any = entry.module_cls(*made.args, **made.kwargs).float().train(is_training)
    if entry.is_lazy:
        layer(*given.args, **given.kwargs)

    def call(device: str, model: Tensor, args: Any, kwargs: Any) -> Any:
        """`model` has the type to compute in."""
        moved = forward = copy.deepcopy(layer).to("cpu" if compiles else device, model.dtype)
        if compiles and device != "cpu":
            torch._dynamo.reset()
            forward = torch.compile(moved, backend="tpu")
            args, kwargs = tree_map_only(Tensor, Tensor.cpu, (args, kwargs))
        outputs = forward(*args, **kwargs)
        gradients = gradients_of(outputs, (args, kwargs, list(moved.parameters())))
        return outputs, gradients, list(moved.buffers())

    arguments = (given.args, given.kwargs)
    label = (
        f"{entry.name} {'train' if is_training else 'eval'} {sample.desc} {summary_of(arguments)}"
    )
    return Case(label, call, ("cpu", torch.zeros(0), *arguments), writes=True)


def layer_cases(name: str, *, compiles: bool = False) -> list[Case]:
    """Outputs, gradients and buffers."""
    entry = layers()[name]
    torch.manual_seed(0)
    return [
        _layer_case(entry, sample, is_training, compiles)
        for is_training in (True, False)[: 1 + entry.train_and_eval_differ]
        for sample in entry.module_inputs_func(
            entry, device="cpu", dtype=torch.float32, requires_grad=True, training=is_training
        )
        if sample.forward_input is not None
    ]


compiled_cases = functools.partial(layer_cases, compiles=True)


def _optimizer_case(entry: Any, sample: Any, implementation: dict[str, bool]) -> Case:
    def call(weights: list[Tensor], x: Tensor) -> Any:
        options = copy.deepcopy(sample.kwargs) | implementation
        # By default, each step of L-BFGS is twenty, over which rounding errors grow without bound.
        options |= {"max_iter": 2} if entry.optim_cls is torch.optim.LBFGS else {}
        optimizer = entry.optim_cls(weights, **options)

        def loss() -> Any:
            optimizer.zero_grad()
            value = ((x @ weights[0]).tanh() @ weights[1]).square().mean()
            value.backward()
            return value

        for _ in range(_STEPS):
            optimizer.step(loss)
        return weights

    weights = [torch.randn(shape, requires_grad=True) for shape in [(5, 4), (4, 3)]]
    label = f"{entry.name} {sample.desc} {implementation}"
    return Case(label, call, (weights, torch.randn(6, 5)), writes=True)


def optimizer_cases(name: str) -> list[Case]:
    """The weights after a few steps, with each of the optimizer's implementations."""
    entry = optimizers()[name]
    torch.manual_seed(0)
    faster = [kind for kind in ("foreach", "fused") if kind in entry.supported_impls]
    return [
        _optimizer_case(entry, sample, implementation)
        for sample in entry.optim_inputs_func(device="cpu", dtype=torch.float32)
        for implementation in [{}, *({kind: True} for kind in faster)]
        if not (implementation.keys() & sample.kwargs.keys())
    ]

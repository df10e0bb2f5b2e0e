"""Makes an operator of a kernel."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch
from torch import Tensor

from tpusim._errors import BadInput
from tpusim._kernels.interpreter import interpret
from tpusim._kernels.specs import Plan, plan_for
from tpusim._kernels.tracing import trace
from tpusim._torch.custom import Description, kernel_operator

_Signature = tuple[tuple[tuple[int, ...], torch.dtype], ...]
_Backward = TypeVar("_Backward", bound=Callable[..., Any])

_serials = itertools.count()
# What the operator cannot carry in its description: Python's part.
_traced: dict[str, tuple["Kernel", Plan]] = {}


class Kernel:
    """Call it with tensors. On the CPU its body runs in Python, for comparison."""

    def __init__(self, name: str, body: Callable[..., Any], options: Mapping[str, Any]) -> None:
        self.name = name
        self._body, self._options = body, options
        self._serial = next(_serials)
        self._descriptions: dict[_Signature, str] = {}
        self._backward: Callable[..., Any] | None = None

        def launch(*inputs: Tensor) -> Any:
            return self._launch_with(inputs)

        self._launch: Any = torch.compiler.allow_in_graph(launch)

    def __call__(self, *inputs: Tensor) -> Any:
        return self._launch(*inputs)

    def backward(self, function: _Backward) -> _Backward:
        """Decorates `function(gradient, output, *inputs)`, which gives the inputs' gradients.

        With several outputs, its first two arguments are tuples. A gradient may be None.
        """
        self._backward = function
        return function

    def _launch_with(self, inputs: Sequence[Tensor]) -> Any:
        if not inputs or not all(isinstance(x, Tensor) for x in inputs):
            raise BadInput(f"the kernel '{self.name}' takes tensors, and at least one")
        signature = tuple((tuple(map(int, x.shape)), x.dtype) for x in inputs)
        if signature not in self._descriptions:
            # A new thread has none of the modes in which PyTorch may be tracing the caller.
            with ThreadPoolExecutor(1) as thread:
                self._descriptions[signature] = thread.submit(self._describe, signature).result()
        description = self._descriptions[signature]
        outputs = torch.ops.tpusim.kernel(list(inputs), description)
        return outputs[0] if _traced[description][1].has_one_output else tuple(outputs)

    def _describe(self, signature: _Signature) -> str:
        inputs = [torch.empty(shape, dtype=dtype, device="meta") for shape, dtype in signature]
        try:
            plan = plan_for(self.name, self._body, self._options, inputs)
        except BadInput as error:
            raise BadInput(f"the kernel '{self.name}': {error}") from None
        outputs = [(output.sizes, output.dtype) for output in plan.outputs]
        description = Description(
            self.name, self._serial, trace(plan), outputs, plan.aliases, plan.vmem_limit_bytes
        ).spell()
        _traced[description] = (self, plan)
        return description


def kernel(
    *,
    out_shape: Any,
    grid: Any = (),
    in_specs: Any = None,
    out_specs: Any = None,
    scratch_shapes: Any = (),
    num_scalar_prefetch: int = 0,
    dimension_semantics: Any = None,
    input_output_aliases: Mapping[int, int] | None = None,
    vmem_limit_bytes: int | None = None,
    name: str | None = None,
) -> Callable[[Callable[..., Any]], Kernel]:
    """Decorates a body, which takes a `Ref` for each input, output and scratch.

    The options are those of Pallas. Those without a type here may be functions of the inputs,
    which see their shapes and types. One `BlockSpec` stands for all inputs or outputs.
    """
    options = {key: value for key, value in locals().items() if key != "name"}

    def decorate(body: Callable[..., Any]) -> Kernel:
        inner = body.func if isinstance(body, functools.partial) else body
        return Kernel(name or inner.__name__, body, options)

    return decorate


def _python_part(description: str) -> tuple[Kernel, Plan]:
    if description not in _traced:
        raise BadInput(
            f"the kernel '{Description.parse(description).name}' was loaded from a file, "
            "so it runs only on the simulator, and has no backward"
        )
    return _traced[description]


def _run_on_cpu(inputs: list[Tensor], description: str) -> list[Tensor]:
    return interpret(_python_part(description)[1], inputs)


def _save(ctx: Any, inputs: tuple[list[Tensor], str], output: list[Tensor]) -> None:
    ctx.description = inputs[1]
    ctx.save_for_backward(*output, *inputs[0])


def _differentiate(ctx: Any, gradients: list[Tensor]) -> tuple[list[Tensor | None], None]:
    owner, plan = _python_part(ctx.description)
    if owner._backward is None:
        raise BadInput(f"the kernel '{plan.name}' has no backward; give it one with .backward")
    outputs, inputs = ctx.saved_tensors[: len(gradients)], ctx.saved_tensors[len(gradients) :]
    given = (gradients[0], outputs[0]) if plan.has_one_output else (tuple(gradients), outputs)
    result = owner._backward(*given, *inputs)
    results = list(result) if isinstance(result, Sequence) else [result]
    if len(results) != len(inputs):
        raise BadInput(
            f"the backward of '{plan.name}' gives {len(results)} gradients for {len(inputs)} inputs"
        )
    return results, None


kernel_operator.register_kernel("cpu")(_run_on_cpu)
kernel_operator.register_autograd(_differentiate, setup_context=_save)

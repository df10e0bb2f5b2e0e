"""Records an ATen operator: by its lowering, else by a decomposition, else on the CPU."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from tpusim._device import functions, launch, storage
from tpusim._device.fallback import run_on_cpu
from tpusim._device.functions import Fixed, Number, TensorArgument
from tpusim._device.generators import draw_seed
from tpusim._device.nodes import Memory, Node, Spec
from tpusim._torch.decompositions import decompositions, functional_form, is_decomposing
from tpusim._torch.graph import Unsupported
from tpusim._torch.lowering import LOWERINGS

# Their numbers come with each launch, so that a learning rate or a counter can change.
_WITH_VARYING_NUMBERS = frozenset([
    "add", "addcdiv", "addcmul", "clamp", "clamp_max", "clamp_min", "div", "eq", "fill", "full",
    "full_like", "ge", "gt", "le", "lerp", "lt", "masked_fill", "mul", "ne", "rsub",
    "scalar_tensor", "sub",
])  # fmt: skip
_WITH_HOST_INDICES = frozenset(["index", "index_put", "_unsafe_index", "_unsafe_index_put"])
_META = torch.device("meta")


def call(op: Any, *args: Any, **kwargs: Any) -> Any:
    _check_devices(op, args, kwargs)
    if is_decomposing():
        return _call_on_device(op, args, kwargs)
    try:
        result = _call_on_device(op, args, kwargs)
    except Unsupported as error:
        result = run_on_cpu(op, args, kwargs, str(error))
    launch.after_operator()
    return result


def _check_devices(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """As on a GPU, single numbers and indices may come from the CPU."""
    takes_indices = op._opname.rstrip("_") in _WITH_HOST_INDICES
    for i, argument in enumerate([*args, *kwargs.values()]):
        for value in argument if isinstance(argument, list | tuple) else [argument]:
            if not isinstance(value, Tensor) or storage.is_on_device(value):
                continue
            is_written = i == 0 and op._opname.endswith("_")
            if not value.is_cpu or is_written or (value.dim() and not (takes_indices and i == 1)):
                raise RuntimeError(
                    "Expected all tensors to be on the same device, but found at least two "
                    f"devices, tpu:0 and {value.device}! (in {op._schema.name})"
                )


def _call_on_device(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if op in LOWERINGS:
        return _record(op, args, kwargs)
    if op in decompositions():
        return _decompose(op, args, kwargs)
    functional, written = functional_form(op)
    if functional is None:
        raise Unsupported(f"unsupported operator {op}")
    options = {name: value for name, value in kwargs.items() if name not in written}
    outputs = [kwargs[name] for name in written] or [args[0]]
    if written and any(argument.name == "device" for argument in functional._schema.arguments):
        options |= {"dtype": outputs[0].dtype, "device": outputs[0].device}
    # Only one of the two may have a default.
    defaults = [a.default_value for a in op._schema.arguments[len(args) :] if not a.kwarg_only]
    results = tree_leaves(_call_on_device(functional, (*args, *defaults), options))
    for output, result in zip(tree_leaves(outputs), results, strict=True):
        _assign(output, result, may_resize=bool(written))
    return tuple(outputs) if len(outputs) > 1 else outputs[0] if op._schema.returns else None


def _assign(output: Tensor, result: Tensor, *, may_resize: bool) -> None:
    if not torch.can_cast(result.dtype, output.dtype):
        names = (tensor.new_empty(0, device="cpu").type()[6:-6] for tensor in (result, output))
        raise RuntimeError(
            "result type {} can't be cast to the desired output type {}".format(*names)
        )
    if output.shape != result.shape:
        if not may_resize:
            raise RuntimeError(
                f"output with shape {list(output.shape)} doesn't match the broadcast shape "
                f"{list(result.shape)}"
            )
        output.resize_(result.shape)
    storage.write(output, storage.read(result.to(output.dtype)))


def _decompose(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        result = decompositions()[op](*args, **kwargs)
    if result is NotImplemented:
        raise Unsupported(f"unsupported arguments of {op}")
    taken = {storage.memory_of(t) for t in tree_leaves((args, kwargs)) if storage.is_on_device(t)}
    return _unshared(result, taken)


def _unshared(value: Any, taken: set[Memory]) -> Any:
    """A decomposition may return a view of an argument, where the operator makes a copy."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_unshared(v, taken) for v in value)
    if not storage.is_on_device(value):
        return storage.to_device(value) if isinstance(value, Tensor) else value
    is_shared = storage.memory_of(value) in taken or 0 in value.stride()
    taken.add(storage.memory_of(value))
    return value.clone() if is_shared else value.detach() if value._is_view() else value


def _describe(value: Any, operands: list[Node | int | float], may_vary: bool = False) -> Any:
    """What the function depends on. What it takes goes to `operands`."""
    if isinstance(value, Tensor) and value.is_cpu and value.dtype == torch.float64:
        value = value.float()
    if isinstance(value, Tensor):
        operands.append(storage.upload(value) if value.is_cpu else storage.read(value))
        return TensorArgument(Spec(tuple(value.shape), value.dtype), value.stride())
    if isinstance(value, list | tuple):
        return tuple(_describe(item, operands) for item in value)
    if may_vary and (type(value) is float or (type(value) is int and 1 < abs(value) < 2**63)):
        operands.append(value)
        return Number(type(value) is float)
    if isinstance(value, torch.device | torch.Generator):
        value = _META if isinstance(value, torch.device) else None
    return Fixed(value, type(value))


def _record(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    operands: list[Node | int | float] = []
    numbers_vary = op._opname in _WITH_VARYING_NUMBERS
    lowered = functions.lowered(
        op,
        tuple(_describe(value, operands, numbers_vary) for value in args),
        tuple((name, _describe(value, operands, numbers_vary)) for name, value in kwargs.items()),
        torch.get_default_dtype(),
    )
    if lowered.takes_seed:
        operands.append(draw_seed(kwargs.get("generator")))
    nodes = iter(launch.record(lowered.function, operands))
    results = [
        layout and storage.allocate(layout, (node := next(nodes)).spec.dtype, node)
        for layout in lowered.layouts
    ]
    return lowered.returns(results) if lowered.returns else results[0]

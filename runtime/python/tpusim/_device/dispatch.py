"""Records an ATen operator: by its lowering, else by a decomposition, else on the CPU."""

import functools
from numbers import Complex
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from tpusim._device import functions, launch, storage
from tpusim._device.fallback import raise_if_the_cpu_does, run_on_cpu
from tpusim._device.functions import Number, TensorArgument
from tpusim._device.generators import draw_seed
from tpusim._device.nodes import Memory, Node, Spec
from tpusim._errors import Error, first_line
from tpusim._torch import complex_numbers
from tpusim._torch.arguments import Fixed, suspicion_of
from tpusim._torch.decompositions import decompositions, functional_form, is_decomposing
from tpusim._torch.graph import Unsupported
from tpusim._torch.lowering import LOWERINGS
from tpusim._torch.registry import TAKING_VALUES_FOR_NUMBERS, is_written

_WITH_HOST_INDICES = frozenset(["index", "index_put", "_unsafe_index", "_unsafe_index_put"])
# These operators store their number in the result, so it must have the result's type.
_FILLING = frozenset(["fill", "full", "full_like", "masked_fill", "scalar_tensor"])
# Given `out`, these operators compute in its type.
_TYPED_BY_OUT = frozenset(["cumprod", "cumsum", "mean", "nansum", "prod", "sum"])


def call(op: Any, *args: Any, **kwargs: Any) -> Any:
    _check_devices(op, args, kwargs)
    args = _with_tensors_for_numbers(op, args)
    if is_decomposing():
        return _call_on_device(op, args, kwargs)
    _check_arguments(op, args, kwargs)
    try:
        result = _call_on_device(op, args, kwargs)
    except (Error, torch.OutOfMemoryError):
        raise
    # PyTorch's meta functions and decompositions reject some calls that the CPU accepts.
    except (Unsupported, RuntimeError) as error:
        result = run_on_cpu(op, args, kwargs, first_line(error))
    launch.after_operator()
    return result


def _check_arguments(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Raises what the CPU would. Backward operators are exempt: autograd calls them correctly, but
    with tensors that our forward pass saved, which the CPU may not expect."""
    if "backward" in op._opname or not _may_run_on_device(op):
        return
    # Whether a number fits a narrow integer depends on more than its magnitude.
    dtype = kwargs.get("dtype") or getattr(next(iter(args), None), "dtype", torch.float32)
    is_roomy = dtype.is_floating_point or dtype.itemsize >= 8
    numbers_vary = is_roomy and op._opname.rstrip("_") in TAKING_VALUES_FOR_NUMBERS
    suspicion = suspicion_of(op, args, kwargs, numbers_vary=numbers_vary)
    if suspicion and not suspicion.is_cleared:
        raise_if_the_cpu_does(op, args, kwargs)
        suspicion.is_cleared = True


@functools.cache
def _may_run_on_device(op: Any) -> bool:
    return any(
        form in table
        for form in (op, functional_form(op)[0])
        for table in (LOWERINGS, complex_numbers.OPERATORS, decompositions())
    )


def _check_devices(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """As on a GPU, single numbers and indices may come from the CPU."""
    takes_indices = op._opname.rstrip("_") in _WITH_HOST_INDICES
    for i, argument in enumerate([*args, *kwargs.values()]):
        for value in argument if isinstance(argument, list | tuple) else [argument]:
            if not isinstance(value, Tensor) or storage.is_on_device(value):
                continue
            is_output = i == 0 and is_written(op._schema.arguments[0])
            if not value.is_cpu or is_output or (value.dim() and not (takes_indices and i == 1)):
                raise RuntimeError(
                    "Expected all tensors to be on the same device, but found at least two "
                    f"devices, tpu:0 and {value.device}! (in {op._schema.name})"
                )


def _with_tensors_for_numbers(op: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """PyTorch unwraps the numbers that stood for tensors, though few operators take them so."""
    places = [
        i for i in _strict_tensor_places(op) if i < len(args) and isinstance(args[i], Complex)
    ]
    if not places:
        return args
    other = next(value for value in args if isinstance(value, Tensor))

    def wrapped(number: Any) -> Tensor:
        exact = torch.float64 if isinstance(number, float) else None
        return torch.tensor(number, dtype=exact, device="cpu").to(torch.result_type(other, number))

    return tuple(wrapped(value) if i in places else value for i, value in enumerate(args))


@functools.cache
def _strict_tensor_places(op: Any) -> list[int]:
    if torch._C._should_allow_numbers_as_tensors(op._opname):
        return []
    return [i for i, a in enumerate(op._schema.arguments) if isinstance(a.type, torch.TensorType)]


def _call_on_device(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if op in LOWERINGS or complex_numbers.replaces_lowering(op, args):
        return _record(op, args, kwargs)
    if op in decompositions():
        return _decompose(op, args, kwargs)
    functional, out_names = functional_form(op)
    if functional is None:
        raise Unsupported(f"unsupported operator {op}")
    options = {name: value for name, value in kwargs.items() if name not in out_names}
    outs = [kwargs[name] for name in out_names]
    changed = [x for x, a in zip(args, op._schema.arguments, strict=False) if is_written(a)]
    if outs and any(argument.name == "device" for argument in functional._schema.arguments):
        options |= {"dtype": outs[0].dtype, "device": outs[0].device}
    if op._opname.rstrip("_") in _TYPED_BY_OUT and options.get("dtype") is None:
        options["dtype"] = (outs or changed)[0].dtype
    # The functional form may lack a default that this form has, so pass the defaults explicitly.
    defaults = [a.default_value for a in op._schema.arguments[len(args) :] if not a.kwarg_only]
    results = tree_leaves(_call_on_device(functional, (*args, *defaults), options))
    # The functional form gives the operator's new tensors first, and then what it would write.
    targets = tree_leaves(outs + changed)
    fresh = results[: len(results) - len(targets)]
    for target, result in zip(targets, results[len(fresh) :], strict=True):
        _assign(target, result, may_resize=bool(outs) and all(target is not x for x in args))
    returned = (fresh or outs or changed)[: len(op._schema.returns)]
    return tuple(returned) if len(returned) > 1 else next(iter(returned), None)


def _assign(output: Tensor, result: Tensor, *, may_resize: bool) -> None:
    if not torch.can_cast(result.dtype, output.dtype):
        raise Unsupported(f"a result of type {result.dtype} cannot be stored as {output.dtype}")
    if output.shape != result.shape:
        if not may_resize:
            raise Unsupported(f"{list(result.shape)} elements do not fit into {list(output.shape)}")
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


def _is_mask_value(number: float) -> bool:
    """The compiler must see such a number to skip the blocks of attention that it masks."""
    return abs(number) >= 2**25 or abs(number) == torch.finfo(torch.float16).max


def _describe(value: Any, operands: list[Node | int | float], may_vary: bool = False) -> Any:
    """Returns what the lowering depends on, and appends the function's operands to `operands`."""
    if isinstance(value, Tensor):
        if value.is_cpu and value.dtype == torch.complex64:
            operands.append(storage.upload(torch.view_as_real(value.resolve_conj())))
        else:
            operands.append(storage.upload(value) if value.is_cpu else storage.read(value))
        return TensorArgument(Spec(tuple(value.shape), value.dtype), value.stride())
    if isinstance(value, list | tuple):
        return tuple(_describe(item, operands) for item in value)
    if may_vary and (
        (type(value) is float and not _is_mask_value(value))
        or (type(value) is int and 1 < abs(value) < 2**63)
    ):
        operands.append(value)
        return Number(type(value) is float)
    return Fixed.of(value)


def _without_doubles(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The chip has no f64, so the host converts the single numbers that the operator would."""
    tensors = [value for value in args if isinstance(value, Tensor)]
    if op._opname in _FILLING:
        dtype = kwargs.get("dtype") or (tensors[0].dtype if tensors else torch.float32)
    else:
        dtype = next((t.dtype for t in tensors if t.dim() and t.is_floating_point()), torch.float64)

    def converted(value: Any) -> Any:
        if isinstance(value, Tensor) and value.is_cpu and value.dtype == torch.float64:
            return value.to(torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype)
        if type(value) is float and op._opname in _FILLING and not dtype.is_floating_point:
            return bool(value) if dtype == torch.bool else value if dtype.is_complex else int(value)
        return value

    return tuple(map(converted, args))


def _record(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    args = _without_doubles(op, args, kwargs)
    operands: list[Node | int | float] = []
    # Such numbers are inputs of the launch, so that a learning rate can change without compiling.
    # A fill with zeros is fixed, as the other half of an additive mask.
    fills_zeros = op._opname in _FILLING and type(args[-1]) is float and args[-1] == 0
    numbers_vary = op._opname in TAKING_VALUES_FOR_NUMBERS and not fills_zeros
    lowered = functions.lowered(
        op,
        tuple(_describe(value, operands, numbers_vary) for value in args),
        tuple((name, _describe(value, operands, numbers_vary)) for name, value in kwargs.items()),
        torch.get_default_dtype(),
    )
    if lowered.takes_seed:
        operands.append(draw_seed(kwargs.get("generator")))
    made = zip(lowered.dtypes, launch.record_operator(lowered.function, operands), strict=True)
    results = [layout and storage.allocate(layout, *next(made)) for layout in lowered.layouts]
    return lowered.returns(results) if lowered.returns else results[0]

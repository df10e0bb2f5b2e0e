"""Runs PyTorch code on tensors without values, and writes the StableHLO of each operator it calls.

It is several times as fast as an export, and follows autograd too. As on the device, a tensor is a
layout over a memory, so views and in-place operators mean what they do in PyTorch.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode

from tpusim._errors import BadInput
from tpusim._torch.complex_numbers import lower_complex
from tpusim._torch.decompositions import decompositions, functional_form
from tpusim._torch.graph import Graph, Unsupported, Value
from tpusim._torch.lowering import LOWERINGS, lower
from tpusim._torch.places import Place, current_source
from tpusim._torch.registry import is_written
from tpusim._torch.strides import Layout, as_type, read_strided, write_strided

# They return views without saying so.
_UNDECLARED_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")
_ALLOCATORS = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")


@dataclasses.dataclass(eq=False)
class Memory:
    """It holds `value` in `layout`, which has no gaps."""

    recorder: "Recorder"
    value: Value
    layout: Layout

    def in_order(self) -> Value:
        return self.recorder.current(self.value).permute(self.layout.dense_order() or ())


class Recorded(Tensor):
    """It claims to be on the CPU, so that the constants which a model makes keep their values."""

    memory: Memory
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def over(memory: Memory, layout: Layout, dtype: torch.dtype) -> "Recorded":
        tensor: Recorded = Tensor._make_wrapper_subclass(
            Recorded, *layout, dtype=dtype, device=torch.device("cpu")
        )
        tensor.memory = memory
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op: Any, *_: Any, **_kwargs: Any) -> Any:  # type: ignore[override]
        raise BadInput(f"{op} uses a tensor that the model has kept from an earlier step")


def memory_of(tensor: Tensor) -> Memory:
    if not isinstance(tensor, Recorded):
        raise Unsupported("it uses a tensor that is no parameter and no buffer of the model")
    return tensor.memory


class _Form(NamedTuple):
    layout: Layout
    dtype: torch.dtype


def _described(value: Any) -> Any:
    """All of an argument that the types of the results depend on. 1, 1.0 and True differ."""
    if isinstance(value, Tensor):
        return _Form(Layout.of(value), value.dtype)
    if isinstance(value, list | tuple):
        return list, tuple(map(_described, value))
    return type(value), value


def _example_of(described: Any) -> Any:
    if isinstance(described, _Form):
        layout = described.layout
        size = 0 if 0 in layout.shape else layout.span()
        whole = torch.empty(layout.offset + size, dtype=described.dtype, device="meta")
        return whole.as_strided(*layout)
    kind, value = described
    if kind is list:
        return [_example_of(item) for item in value]
    return torch.device("meta") if kind is torch.device else value


@functools.lru_cache(2**14)
def _examples(op: Any, args: Any, kwargs: tuple[tuple[str, Any], ...]) -> Any:
    """The operator's results on the meta device."""
    named = {name: _example_of(value) for name, value in kwargs}
    if any(argument.name == "device" for argument in op._schema.arguments):
        named["device"] = torch.device("meta")
    try:
        return op(*_example_of(args), **named)
    except NotImplementedError as error:
        raise Unsupported(f"the shape of what {op} returns depends on data") from error


def _tensors_in(values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors_in(value)


def _is_view(op: Any) -> bool:
    """A view between real and complex numbers is recorded as a copy."""
    is_view = bool(op.is_view) or op._opname in _UNDECLARED_VIEWS
    return is_view and op._opname not in ("view_as_complex", "view_as_real")


def _row_major(shape: Sequence[int]) -> Layout:
    strides = [1] * len(shape)
    for dim in range(len(shape) - 1, 0, -1):
        strides[dim - 1] = strides[dim] * max(shape[dim], 1)
    return Layout(tuple(shape), tuple(strides), 0)


class Recorder(TorchDispatchMode):
    """While it is entered, operators append to `graph`."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph = graph
        self.locations: dict[Place, str] = {}
        """The aliases that the graph's ops refer to."""
        self.modules = [""]
        """The paths of the modules that are being called."""
        self.replacements: dict[str, str] = {}
        """From now on, a value with one of these names is read under the other."""
        self._caller = current_source()
        """It is no line of the model, and would make the program differ with who asks for it."""
        self._forward_places: dict[int, Place] = {}

    def tensor_of(self, value: Value, like: Tensor | None = None) -> Recorded:
        """A tensor with a memory of its own, and the strides of `like` if those leave no gaps."""
        layout = Layout.of(like)._replace(offset=0) if like is not None else None
        if layout is None or layout.dense_order() is None:
            layout = _row_major(value.shape)
        return Recorded.over(Memory(self, value, layout), layout, value.dtype)

    def current(self, value: Value) -> Value:
        name = self.replacements.get(value.name)
        return dataclasses.replace(value, name=name) if name else value

    def read(self, tensor: Tensor) -> Value:
        if not isinstance(tensor, Recorded):
            return self._constant(tensor)
        memory, layout = tensor.memory, Layout.of(tensor)
        if memory.recorder is not self:
            raise Unsupported("it uses a tensor that the model has kept from an earlier step")
        if layout == memory.layout and tensor.dtype == memory.value.dtype:
            return self.current(memory.value)
        if 0 in layout.shape:
            return self.graph.full(layout.shape, 0, tensor.dtype)
        return read_strided(as_type(memory.in_order(), tensor.dtype), layout)

    def apply(self, name: str, function: Callable[..., Any], *tensors: Tensor | None) -> Any:
        """Calls a function of values, which returns one or a list, as if it were an operator."""
        self.locate(name)
        results = function(*(None if x is None else self.read(x) for x in tensors))
        if isinstance(results, Value):
            return self.tensor_of(results)
        return [self.tensor_of(result) for result in results]

    def locate(self, name: str) -> Place:
        """An operator of the backward pass has the place of the one whose gradient it computes."""
        if node := torch._C._current_autograd_node():
            forward = self._forward_places.get(node._sequence_nr(), Place("", "", "", 0))
            place = Place(forward.module, name, forward.file, forward.line, is_backward=True)
        else:
            source = current_source()
            place = Place(self.modules[-1], name, *(("", 0) if source == self._caller else source))
            self._forward_places.setdefault(torch._C._autograd._get_sequence_nr() - 1, place)
        self.graph.location = self.alias_of(place)
        return place

    def alias_of(self, place: Place) -> str:
        return self.locations.setdefault(place, f"#loc{len(self.locations)}")

    @contextlib.contextmanager
    def inside(self, module: str) -> Iterator[None]:
        self.modules.append(module)
        try:
            yield
        finally:
            self.modules.pop()

    def __torch_dispatch__(
        self, op: Any, _types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        tensors = list(_tensors_in((*args, *kwargs.values())))
        if tensors and not any(isinstance(x, Recorded) or x.is_meta for x in tensors):
            return op(*args, **kwargs)  # Arithmetic on the model's literal constants.
        place = self.locate(op._opname.strip("_"))
        try:
            return self._call(op, args, kwargs)
        except Unsupported as error:
            raise BadInput(f"{place}: {error}") from None

    def _call(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if op is torch.ops.aten._local_scalar_dense.default:
            raise Unsupported("the model's Python code reads a tensor's value, which is not known")
        # Autograd takes composites apart, so these come only from a decomposition.
        if op._can_decompose():
            with self:
                return op.decompose(*args, **kwargs)
        if torch.Tag.inplace_view in op.tags:
            with no_dispatch():
                return op(*args, **kwargs)
        if op._schema.is_mutable:
            return self._call_in_place(op, args, kwargs)
        named = tuple((name, _described(value)) for name, value in kwargs.items())
        expected = _examples(op, _described(args), named)
        examples = expected if isinstance(expected, list | tuple) else [expected]
        results: list[Any]
        if _is_view(op):
            memory = memory_of(args[0])
            results = [Recorded.over(memory, Layout.of(x), x.dtype) for x in examples]
        else:
            values = self._values_of(op, args, kwargs, examples)
            results = [v and self.tensor_of(v, x) for v, x in zip(values, examples, strict=True)]
        return type(expected)(results) if examples is expected else results[0]

    def _values_of(
        self, op: Any, args: Sequence[Any], kwargs: dict[str, Any], examples: Sequence[Any]
    ) -> list[Value | None]:
        if op._opname in _ALLOCATORS:
            return [self.graph.full(examples[0].shape, 0, examples[0].dtype)]
        is_complex = any(x.is_complex() for x in _tensors_in((args, examples)))
        if op in LOWERINGS or is_complex:
            lowering = lower_complex if is_complex else lower
            named = {name: self._with_values(value) for name, value in kwargs.items()}
            return lowering(self.graph, op, self._with_values(args), named, examples)
        if op not in decompositions():
            raise Unsupported(f"unsupported operator {op}")
        with self:
            made = decompositions()[op](*args, **kwargs)
        if made is NotImplemented:
            raise Unsupported(f"unsupported arguments of {op}")
        pairs = zip(made if isinstance(made, list | tuple) else [made], examples, strict=True)
        return [None if x is None else self.read(x).to(like.dtype) for x, like in pairs]

    def _with_values(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [self._with_values(item) for item in argument]
        return self.read(argument) if isinstance(argument, Tensor) else argument

    def _call_in_place(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor:
        functional, outs = functional_form(op)
        if functional is None or sum(map(is_written, op._schema.arguments)) != 1:
            raise Unsupported(f"unsupported operator {op}")
        target: Tensor = kwargs[outs[0]] if outs else args[0]
        options = {name: value for name, value in kwargs.items() if name not in outs}
        value = self.read(self._call(functional, args, options)).to(target.dtype)
        if not isinstance(target, Recorded) or value.shape != tuple(target.shape):
            raise Unsupported(f"{op} writes to a constant, or resizes its result")
        memory, layout = target.memory, Layout.of(target)
        if layout != memory.layout or value.dtype != memory.value.dtype:
            value = write_strided(as_type(memory.in_order(), value.dtype), layout, value)
            memory.layout = _row_major(value.shape)
        memory.value = value
        return target

    def _constant(self, tensor: Tensor) -> Value:
        if tensor.is_meta:
            memory_of(tensor)
        dtype = torch.float32 if tensor.dtype == torch.float64 else tensor.dtype
        with no_dispatch():
            if tensor.numel() <= 1:
                return self.graph.full(tensor.shape, tensor.sum().item(), dtype)
            table = tensor.float() if tensor.is_floating_point() else tensor.int()
            if not tensor.is_floating_point() and not torch.equal(table, tensor):
                raise Unsupported("it uses a table of integers that do not fit 32 bits")
            return self.graph.constant(table.contiguous().numpy()).to(dtype)

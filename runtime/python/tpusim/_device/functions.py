"""Turns one operator, at the shapes it was called with, into a StableHLO function."""

import functools
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from tpusim._device.nodes import Function, Spec
from tpusim._torch.arguments import Fixed
from tpusim._torch.graph import Graph, Shape, Unsupported, Value, names_of, tensor_type, types_of
from tpusim._torch.lowering import lower
from tpusim._torch.sharding import constrained
from tpusim._torch.strides import Layout, as_type, read_strided, write_strided

_KEPT_FUNCTIONS = 16384


class TensorArgument(NamedTuple):
    spec: Spec
    strides: Shape


class Number(NamedTuple):
    """A Python number whose value is an input of each launch."""

    is_float: bool


class Lowered(NamedTuple):
    function: Function
    takes_seed: bool
    """Whether its last operand is a random seed."""
    layouts: list[Layout | None]
    """One for each result of the operator. The function returns those that are not None, each with
    its dimensions in the order in which they lie in memory."""
    returns: type | None
    """The sequence that holds them, if there is one."""


def _check_type(dtype: torch.dtype) -> None:
    """The device holds complex tensors as plain bytes, so their operators fall back."""
    if dtype.is_complex:
        raise Unsupported(f"unsupported type {dtype}")
    tensor_type((), dtype)


class _Builder:
    def __init__(self) -> None:
        self.graph = Graph(self._seed)
        self.arguments: list[Value] = []
        self.seed: Value | None = None

    def argument(self, spec: Spec) -> Value:
        _check_type(spec.dtype)
        self.arguments.append(Value(self.graph, f"%arg{len(self.arguments)}", *spec))
        return self.arguments[-1]

    def _seed(self) -> Value:
        self.seed = self.seed + 1 if self.seed else self.argument(Spec((), torch.int64))
        return self.seed

    def finish(self, name: str, results: Sequence[Value]) -> Function:
        declared = ", ".join(f"{value.name}: {value.type}" for value in self.arguments)
        lines = [f"({declared}) -> ({types_of(results)}) {{", *filter(None, self.graph.lines)]
        text = "\n".join([*lines, f"return {names_of(results)} : {types_of(results)}", "}"])
        specs = (tuple(Spec(v.shape, v.dtype) for v in part) for part in (self.arguments, results))
        operands, outputs = specs
        digest = hashlib.sha256(text.encode()).hexdigest()
        mentions = Counter(re.findall(r"%arg\d+", text))
        reads = tuple(mentions[argument.name] > 1 for argument in self.arguments)
        return Function(name, text, digest, operands, outputs, self.graph.has_checks, reads)


def _instantiate(argument: Any, make: Callable[[Any], Any]) -> Any:
    if isinstance(argument, Fixed):
        return argument.value
    if isinstance(argument, TensorArgument | Number):
        return make(argument)
    return [_instantiate(item, make) for item in argument]


def _example(argument: TensorArgument | Number) -> Any:
    if isinstance(argument, Number):
        return 2.0 if argument.is_float else 2
    shape, dtype = argument.spec
    return torch.empty_strided(shape, argument.strides, dtype=dtype, device="meta")


@functools.lru_cache(_KEPT_FUNCTIONS)
def lowered(
    op: Any, args: tuple[Any, ...], kwargs: tuple[tuple[str, Any], ...], _default: torch.dtype
) -> Lowered:
    """PyTorch's meta function checks the arguments, and gives the results' types and strides."""
    builder = _Builder()

    def value_of(argument: TensorArgument | Number) -> Value:
        if isinstance(argument, TensorArgument):
            return builder.argument(argument.spec)
        return builder.argument(Spec((), torch.float32 if argument.is_float else torch.int64))

    def arguments(make: Callable[[Any], Any]) -> tuple[list[Any], dict[str, Any]]:
        return _instantiate(args, make), {name: _instantiate(v, make) for name, v in kwargs}

    positional, named = arguments(_example)
    try:
        expected = op(*positional, **named)
    except NotImplementedError as error:
        raise Unsupported("its result's shape cannot be known ahead") from error
    examples = expected if isinstance(expected, list | tuple) else [expected]
    for example in examples:
        if example is not None and example.is_complex():
            _check_type(example.dtype)
    results, layouts = [], list[Layout | None]()
    values = lower(builder.graph, op, *arguments(value_of), examples)
    for value, example in zip(values, examples, strict=True):
        if value is None:
            layouts.append(None)
            continue
        order = Layout.of(example).dense_order()
        model = example if order is not None else torch.empty(example.shape, device="meta")
        layouts.append(Layout(value.shape, model.stride(), 0))
        results.append(value.permute(order or ()))
    function = builder.finish(op.overloadpacket.__name__.strip("_"), results)
    returns = type(expected) if examples is expected else None
    return Lowered(
        function,
        builder.seed is not None,
        layouts,
        returns and (list if returns is list else tuple),
    )


@functools.lru_cache(_KEPT_FUNCTIONS)
def reading(whole: Spec, layout: Layout, dtype: torch.dtype) -> Function:
    builder = _Builder()
    return builder.finish("view", [read_strided(as_type(builder.argument(whole), dtype), layout)])


@functools.lru_cache(_KEPT_FUNCTIONS)
def writing(whole: Spec, layout: Layout, dtype: torch.dtype) -> Function:
    builder = _Builder()
    old, part = builder.argument(whole), builder.argument(Spec(layout.shape, dtype))
    return builder.finish("update", [write_strided(as_type(old, dtype), layout, part)])


@functools.lru_cache(_KEPT_FUNCTIONS)
def zeros(spec: Spec) -> Function:
    builder = _Builder()
    return builder.finish("empty", [builder.graph.full(spec.shape, 0, spec.dtype)])


@functools.lru_cache(_KEPT_FUNCTIONS)
def applying(op: str, spec: Spec) -> Function:
    """A StableHLO op that keeps the type of its one operand."""
    builder = _Builder()
    return builder.finish(op, [builder.argument(spec).apply(op)])


@functools.lru_cache(_KEPT_FUNCTIONS)
def marking(whole: Spec, shape: Shape, sharding: str) -> Function:
    builder = _Builder()
    return builder.finish(
        "mark_sharding", [constrained(builder.argument(whole).reshape(shape), sharding)]
    )

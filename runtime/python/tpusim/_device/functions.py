"""Turns one operator, at the shapes it was called with, into a StableHLO function."""

import functools
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from tpusim._device.nodes import Function, Spec
from tpusim._torch.arguments import Fixed
from tpusim._torch.complex_numbers import from_pairs, lower_complex, to_pairs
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
    dtypes: list[torch.dtype]
    """Those of the results that the function returns. It returns complex numbers as pairs."""
    returns: type | None
    """The sequence that holds them, if there is one."""


class _Builder:
    def __init__(self) -> None:
        self.graph = Graph(self._seed)
        self.arguments: list[Value] = []
        self.seed: Value | None = None

    def argument(self, spec: Spec) -> Value:
        tensor_type((), spec.dtype)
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
        if isinstance(argument, TensorArgument) and argument.spec.dtype == torch.complex64:
            return from_pairs(builder.argument(Spec((*argument.spec.shape, 2), torch.float32)))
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
    is_complex = any(
        isinstance(x, torch.Tensor) and x.is_complex()
        for x in tree_leaves((positional, named, examples))
    )
    results, layouts = [], list[Layout | None]()
    lowering = lower_complex if is_complex else lower
    values = lowering(builder.graph, op, *arguments(value_of), examples)
    for value, example in zip(values, examples, strict=True):
        if value is None:
            layouts.append(None)
            continue
        order = Layout.of(example).dense_order()
        model = example if order is not None else torch.empty(example.shape, device="meta")
        layouts.append(Layout(value.shape, model.stride(), 0))
        value = value.permute(order or ())
        results.append(to_pairs(value) if value.dtype.is_complex else value)
    function = builder.finish(op.overloadpacket.__name__.strip("_"), results)
    returns = type(expected) if examples is expected else None
    return Lowered(
        function,
        builder.seed is not None,
        layouts,
        [value.dtype for value in values if value is not None],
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
def conjugating(pairs: Spec) -> Function:
    builder = _Builder()
    z = from_pairs(builder.argument(pairs))
    return builder.finish("conj", [to_pairs(z.apply("chlo.conj"))])


@functools.lru_cache(_KEPT_FUNCTIONS)
def marking(whole: Spec, shape: Shape, sharding: str) -> Function:
    builder = _Builder()
    return builder.finish(
        "mark_sharding", [constrained(builder.argument(whole).reshape(shape), sharding)]
    )

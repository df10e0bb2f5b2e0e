"""The tables from ATen operators to their lowerings, and to their rewrites."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from tpusim._torch.graph import Graph, Scalar, Shape, Unsupported, Value


@dataclass(frozen=True)
class Call:
    """What a lowering knows besides its arguments: PyTorch's type for the first result."""

    graph: Graph
    shape: Shape
    dtype: torch.dtype
    is_channels_last: bool = False

    @property
    def compute_dtype(self) -> torch.dtype:
        return torch.float32 if self.dtype.is_floating_point else self.dtype

    def element(self, value: Value | Scalar) -> Value | Scalar:
        """A number to be stored as it is. PyTorch refuses one that an integer cannot hold."""
        if not isinstance(value, Value) and not self.dtype.is_floating_point:
            try:
                torch.scalar_tensor(value, dtype=self.dtype, device="cpu")
            except RuntimeError as error:
                raise Unsupported(str(error)) from None
        return value

    def operand(self, value: Value | Scalar, dtype: torch.dtype | None = None) -> Value:
        """A tensor or a number in `dtype`, by default the one to compute the result in."""
        dtype = dtype or self.compute_dtype
        return value.to(dtype) if isinstance(value, Value) else self.graph.full((), value, dtype)


# Takes a Call and the operator's arguments. The importer converts and reshapes each result to
# PyTorch's type, so a lowering may leave it wider, or with dimensions of size 1. A result that
# it cannot give is None, which is an error only if the model uses it. A number may come as a Value.
Lowering = Callable[..., Value | Sequence[Value | None] | None]

LOWERINGS: dict[Any, Lowering] = {}
# The lowerings of other libraries' operators, by namespace and name.
_OPTIONAL: dict[tuple[str, str], Lowering] = {}
# A rewrite computes an operator by calling others on PyTorch's tensors.
REWRITES: dict[Any, Callable[..., Any]] = {}
# The lowerings of these operators take a Value wherever their schema has a number.
TAKING_VALUES_FOR_NUMBERS = frozenset([
    "add", "addcdiv", "addcmul", "clamp", "clamp_max", "clamp_min", "div", "eq", "fill", "full",
    "full_like", "ge", "gt", "le", "lerp", "lt", "masked_fill", "mul", "ne", "rsub",
    "scalar_tensor", "sub",
])  # fmt: skip

_Function = TypeVar("_Function", bound=Callable[..., Any])


def operators_named(*names: str) -> list[Any]:
    """Takes "add.Tensor" and the like; a name without a dot is the default overload."""
    packets = [(getattr(torch.ops.aten, n.split(".")[0], None), n.partition(".")[2]) for n in names]
    found = [getattr(packet, overload or "default", None) for packet, overload in packets]
    return [operator for operator in found if operator is not None]  # Older PyTorch lacks some.


def is_written(argument: Any) -> bool:
    """Whether an operator writes to this argument of its schema."""
    return bool(argument.alias_info and argument.alias_info.is_write)


def registering(table: dict[Any, Any], *names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        table.update(dict.fromkeys(operators_named(*names), function))
        return function

    return register


def lowers(*names: str) -> Callable[[_Function], _Function]:
    return registering(LOWERINGS, *names)


def lowers_optional(namespace: str, name: str) -> Callable[[_Function], _Function]:
    """For an operator that exists only once the user has imported its library."""

    def register(function: _Function) -> _Function:
        _OPTIONAL[namespace, name] = function
        return function

    return register


def add_optional_lowerings() -> None:
    """Adds those whose libraries have been imported by now."""
    for (namespace, name), lowering in _OPTIONAL.items():
        if packet := getattr(getattr(torch.ops, namespace), name, None):
            LOWERINGS[packet.default] = lowering


def rewrites(*names: str) -> Callable[[_Function], _Function]:
    return registering(REWRITES, *names)

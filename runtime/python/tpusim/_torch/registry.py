"""The table from ATen operators to their lowerings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from tpusim._torch.graph import Graph, Scalar, Shape, Value


@dataclass(frozen=True)
class Call:
    """What a lowering knows besides its arguments: PyTorch's type for the first result."""

    graph: Graph
    shape: Shape
    dtype: torch.dtype

    @property
    def compute_dtype(self) -> torch.dtype:
        return torch.float32 if self.dtype.is_floating_point else self.dtype

    def operand(self, value: Value | Scalar, dtype: torch.dtype | None = None) -> Value:
        """A tensor or a number in `dtype`, by default the one to compute the result in."""
        dtype = dtype or self.compute_dtype
        return value.to(dtype) if isinstance(value, Value) else self.graph.full((), value, dtype)


# Takes a Call and the operator's arguments. The importer converts and reshapes each result to
# PyTorch's type, so a lowering may leave it wider, or with dimensions of size 1. A result that
# it cannot give is None, which is an error only if the model uses it. A number may come as a Value.
Lowering = Callable[..., Value | Sequence[Value | None] | None]

LOWERINGS: dict[Any, Lowering] = {}

_Function = TypeVar("_Function", bound=Lowering)


def operators_named(*names: str) -> list[Any]:
    """Takes "add.Tensor" and the like; a name without a dot is the default overload."""
    packets = [(getattr(torch.ops.aten, n.split(".")[0], None), n.partition(".")[2]) for n in names]
    found = [getattr(packet, overload or "default", None) for packet, overload in packets]
    return [operator for operator in found if operator is not None]  # Older PyTorch lacks some.


def lowers(*names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        LOWERINGS.update(dict.fromkeys(operators_named(*names), function))
        return function

    return register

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
# it cannot give is None, which is an error only if the model uses it.
Lowering = Callable[..., Value | Sequence[Value | None] | None]

LOWERINGS: dict[Any, Lowering] = {}

_Function = TypeVar("_Function", bound=Lowering)


def lowers(*names: str) -> Callable[[_Function], _Function]:
    """Registers for "add.Tensor" and the like; a name without a dot is the default overload."""

    def register(function: _Function) -> _Function:
        for name in names:
            packet, _, overload = name.partition(".")
            operator = getattr(getattr(torch.ops.aten, packet, None), overload or "default", None)
            if operator is not None:  # Older PyTorch lacks some.
                LOWERINGS[operator] = function
        return function

    return register

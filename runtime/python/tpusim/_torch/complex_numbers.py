"""complex64 within an exported model, as rotary embeddings use it.

The chip has no complex type, so such a tensor is a pair of f32 tensors.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_map

from tpusim._torch.graph import Graph, Unsupported, Value, concatenate
from tpusim._torch.lowering import LOWERINGS, lower
from tpusim._torch.registry import operators_named


@dataclass(frozen=True)
class Complex:
    real: Value
    imag: Value

    @staticmethod
    def of_pairs(x: Value) -> "Complex":
        """The last dimension holds the two parts."""
        last = x.rank - 1
        return Complex(*(x.slice(last, i, i + 1).reshape(x.shape[:last]) for i in (0, 1)))

    def as_pairs(self) -> Value:
        parts = [part.reshape((*part.shape, 1)) for part in (self.real, self.imag)]
        return concatenate(parts, self.real.rank)

    def conjugate(self) -> "Complex":
        return Complex(self.real, self.imag.apply("negate"))

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __neg__(self) -> "Complex":
        return Complex(self.real.apply("negate"), self.imag.apply("negate"))

    def __mul__(self, other: "Complex") -> "Complex":
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(a * c - b * d, a * d + b * c)


def _polar(radius: Value, angle: Value) -> Complex:
    return Complex(radius * angle.apply("cosine"), radius * angle.apply("sine"))


def _table(functions: Mapping[str, Callable[..., Any]]) -> dict[Any, Callable[..., Any]]:
    return {op: f for names, f in functions.items() for op in operators_named(*names.split())}


_CONVERSIONS = _table({
    "view_as_complex view_as_complex_copy": Complex.of_pairs,
    "view_as_real view_as_real_copy": Complex.as_pairs,
    "complex": Complex,
    "polar": _polar,
    "real": lambda x: x.real,
    "imag": lambda x: x.imag,
})  # fmt: skip
# These get all their operands as Complex.
_ARITHMETIC = _table({
    "add.Tensor": lambda x, y, alpha=None: x + (y if alpha is None else y * alpha),
    "sub.Tensor": lambda x, y, alpha=None: x + -(y if alpha is None else y * alpha),
    "mul.Tensor": lambda x, y: x * y,
    "neg": lambda x: -x,
    "_conj conj conj_physical _conj_physical": Complex.conjugate,
    "resolve_conj": lambda x: x,
})  # fmt: skip
# These only move elements, so each part goes through them by itself.
_MOVEMENT = frozenset([
    "_assert_tensor_metadata", "_to_copy", "_unsafe_view", "alias", "cat", "clone", "contiguous",
    "detach", "embedding", "expand", "flatten", "flip", "gather", "index", "index_select", "narrow",
    "permute", "repeat", "reshape", "select", "slice", "squeeze", "t", "to", "transpose",
    "unsqueeze", "view",
])  # fmt: skip
OPERATORS = frozenset([*_CONVERSIONS, *_ARITHMETIC])


def lower_complex(
    graph: Graph, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], example: Any
) -> Complex | Value | None:
    """For an operator that takes or gives a complex tensor; `example` is like its result."""
    is_complex = isinstance(example, torch.Tensor) and example.dtype == torch.complex64
    result: Complex | Value
    if op in _CONVERSIONS and (is_complex or example.dtype == torch.float32):
        result = _CONVERSIONS[op](*args)
    elif op in _ARITHMETIC and is_complex:
        result = _ARITHMETIC[op](*(_promoted(graph, x) for x in (*args, *kwargs.values())))
    elif _only_moves(op) and (is_complex or example is None):
        return None if example is None else _moved(graph, op, args, kwargs, example)
    else:
        raise Unsupported(
            f"unsupported operator {op} on complex numbers; use their real and imaginary parts"
        )
    if isinstance(result, Value):
        return result
    return Complex(result.real.broadcast(example.shape), result.imag.broadcast(example.shape))


def _only_moves(op: Any) -> bool:
    return op in LOWERINGS and op._opname in _MOVEMENT and op is not torch.ops.aten.view.dtype


def _promoted(graph: Graph, x: Complex | Value | complex) -> Complex:
    if isinstance(x, Complex):
        return x
    if isinstance(x, Value):
        return Complex(x.to(torch.float32), graph.full(x.shape, 0, torch.float32))
    return Complex(graph.full((), x.real, torch.float32), graph.full((), x.imag, torch.float32))


def _moved(
    graph: Graph, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], example: torch.Tensor
) -> Complex:
    like = torch.empty(example.shape, dtype=torch.float32, device="meta")
    # The first argument holds the elements. Any other tensor is an index.
    sources = tree_map(lambda x: _promoted(graph, x), args[0])

    def part(name: str) -> Value:
        chosen = tree_map(lambda x: getattr(x, name), sources)
        (result,) = lower(graph, op, [chosen, *args[1:]], kwargs, [like])
        assert result is not None
        return result

    return Complex(part("real"), part("imag"))

"""Writes StableHLO text, with NumPy's broadcasting."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from tpusim import _native
from tpusim._tensors import PACKED_TYPES, element_name, numpy_dtype

Shape = tuple[int, ...]
Scalar = bool | int | float

_MLIR_NAMES: dict[torch.dtype, str] = {
    getattr(torch, library): mlir for _, library, mlir in _native.element_types
}
# The types of PyTorch's own tensors. Lowerings may also use the 4-bit types in between.
TYPE_NAMES = {t: name for t, name in _MLIR_NAMES.items() if element_name(t) not in PACKED_TYPES}

# StableHLO turns what is too large for e4m3fn into NaN. Recent versions of PyTorch saturate.
_E4M3 = torch.float8_e4m3fn
_E4M3_MAX = torch.finfo(_E4M3).max
_SATURATES_E4M3 = torch.tensor(math.inf, device="cpu").to(_E4M3).item() == _E4M3_MAX


class Unsupported(Exception):
    """Says what cannot be lowered; the importer adds the operator and its place."""


def tensor_type(shape: Sequence[int], dtype: torch.dtype) -> str:
    name = "complex<f32>" if dtype == torch.complex64 else _MLIR_NAMES.get(dtype)
    if name is None:
        advice = (
            "; convert the model and its inputs with .float(), and if its code asks for this type, "
            "trace it under `with tpusim.float64_as_float32():`"
        )
        raise Unsupported(f"unsupported type {dtype}{advice if dtype == torch.float64 else ''}")
    return f"tensor<{''.join(f'{extent}x' for extent in shape)}{name}>"


def quoted(text: str) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text.encode())
    return f'"{"".join(plain)}"'


def array(numbers: Iterable[int]) -> str:
    listed = ", ".join(map(str, numbers))
    return f"array<i64: {listed}>" if listed else "array<i64>"


def pairs(low: Sequence[int], high: Sequence[int]) -> str:
    rows = [list(pair) for pair in zip(low, high, strict=True)]
    return f"dense<{rows}> : tensor<{len(rows)}x2xi64>"


def names_of(values: Iterable[Value]) -> str:
    return ", ".join(value.name for value in values)


def types_of(values: Iterable[Value]) -> str:
    return ", ".join(value.type for value in values)


class Graph:
    """The body of a function. Ops take the location that is current.

    `next_seed` gives each random operator its i64.
    """

    def __init__(self, next_seed: Callable[[], Value]) -> None:
        self.lines: list[str] = []
        self.location = "unknown"
        self.has_checks = False
        """Whether a run may fault on its values."""
        self.next_seed = next_seed
        self.expanded: dict[Value, Value] = {}
        """For each result of a broadcast that keeps the rank, the tensor that it repeats."""
        self.progressions: dict[Value, tuple[Scalar, Scalar]] = {}
        """For each result of an `arange` with a start, that start and its step."""

    def emit(
        self, op: str, operands: Sequence[Value], shape: Sequence[int], dtype: torch.dtype,
        properties: str = "", region: str = "",
    ) -> Value:  # fmt: skip
        """`region` is the text after the properties: regions, or other attributes."""
        return self.emit_several(op, operands, [(shape, dtype)], properties, region)[0]

    def emit_several(
        self, op: str, operands: Sequence[Value],
        types: Sequence[tuple[Sequence[int], torch.dtype]], properties: str = "", region: str = "",
    ) -> list[Value]:  # fmt: skip
        results = [
            Value(self, f"%v{len(self.lines)}_{i}", tuple(shape), dtype)
            for i, (shape, dtype) in enumerate(types)
        ]
        op = op if "." in op else f"stablehlo.{op}"
        self.lines.append(
            f'{names_of(results)} = "{op}"({names_of(operands)})'
            f"{f' <{{{properties}}}>' if properties else ''}{region} : "
            f"({types_of(operands)}) -> ({types_of(results)}) loc({self.location})"
        )
        return results

    def region(self, dtypes: Sequence[torch.dtype], body: Callable[..., Sequence[Value]]) -> str:
        """Applies `body` to one scalar of each type."""
        outer = len(self.lines)
        arguments = [Value(self, f"%r{i}", (), dtype) for i, dtype in enumerate(dtypes)]
        results = body(*arguments)
        lines, self.lines[outer:] = self.lines[outer:], [""] * (len(self.lines) - outer)
        declared = ", ".join(f"{argument.name}: {argument.type}" for argument in arguments)
        returned = f"stablehlo.return {names_of(results)} : {types_of(results)}"
        return f" ({{ ^bb0({declared}): {' '.join(lines)} {returned} }})"

    def full(self, shape: Sequence[int], value: Value | Scalar, dtype: torch.dtype) -> Value:
        if isinstance(value, Value):
            return value.to(dtype).broadcast(shape)
        kind = tensor_type(shape, dtype)
        literal = f"dense<{_literal(value, dtype)}> : {kind}"
        return self.emit("constant", [], shape, dtype, f"value = {literal}")

    def constant(self, table: NDArray[np.int32] | NDArray[np.float32]) -> Value:
        """For a table that a lowering has computed from shapes and options."""
        dtype = torch.float32 if table.dtype == np.float32 else torch.int32
        value = f'value = dense<"0x{table.tobytes().hex()}"> : {tensor_type(table.shape, dtype)}'
        return self.emit("constant", [], table.shape, dtype, value)

    def require(self, condition: Value, message: str) -> None:
        """The run faults with the message, unless the condition holds everywhere."""
        self.has_checks = True
        holds = condition.reduce("and", range(condition.rank)).reshape(())
        self.lines.append(
            f"stablehlo.custom_call @tpusim.assert({holds.name}) "
            f"{{error_message = {quoted(message)}}} : ({holds.type}) -> () loc({self.location})"
        )

    def iota(self, shape: Sequence[int], dim: int, dtype: torch.dtype = torch.int32) -> Value:
        return self.emit("iota", [], shape, dtype, f"iota_dimension = {dim} : i64")


def _literal(value: Scalar, dtype: torch.dtype) -> str:
    if dtype == torch.complex64:
        return f"({_literal(value.real, torch.float32)}, {_literal(value.imag, torch.float32)})"
    if dtype == torch.bool:
        return str(bool(value)).lower()
    if element_name(dtype) in PACKED_TYPES:
        return str(int(value))
    bits = 8 * dtype.itemsize
    if dtype == _E4M3 and _SATURATES_E4M3:
        value = float(np.clip(value, -_E4M3_MAX, _E4M3_MAX))
    if dtype.is_floating_point:
        with np.errstate(over="ignore"):
            rounded = np.array(float(value)).astype(numpy_dtype(element_name(dtype)))
        return f"0x{int(rounded.view(f'u{dtype.itemsize}')):0{bits // 4}X}"
    lowest = -(2 ** (bits - 1)) if dtype.is_signed else 0
    return str((int(value) - lowest) % 2**bits + lowest)


def combiner_region(op: str, dtype: torch.dtype) -> str:
    """Applies a binary op to two scalars; "replace" gives the second."""
    scalar = tensor_type((), dtype)
    body = f"%c = stablehlo.{op} %a, %b : {scalar} stablehlo.return %c"
    body = "stablehlo.return %b" if op == "replace" else body
    return f" ({{ ^bb0(%a: {scalar}, %b: {scalar}): {body} : {scalar} }})"


def identity_of(op: str, dtype: torch.dtype) -> Scalar:
    if op in ("add", "or", "multiply", "and"):
        return int(op in ("multiply", "and"))
    if dtype == torch.bool:
        return op == "minimum"
    if dtype.is_floating_point:
        return math.inf if op == "minimum" else -math.inf
    return torch.iinfo(dtype).max if op == "minimum" else torch.iinfo(dtype).min


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the graph. Operators convert their other operand to this one's type."""

    graph: Graph
    name: str
    shape: Shape
    dtype: torch.dtype

    @property
    def type(self) -> str:
        return tensor_type(self.shape, self.dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, dim: int) -> int:
        return dim % max(self.rank, 1)

    def to(self, dtype: torch.dtype) -> Value:
        if dtype == self.dtype:
            return self
        if dtype == torch.bool and self.dtype.is_complex:
            return self.compare("NE", 0)
        source = self
        if dtype == _E4M3 and _SATURATES_E4M3:
            source = self.to(torch.float32).apply("maximum", -_E4M3_MAX).apply("minimum", _E4M3_MAX)
        return self.graph.emit("convert", [source], self.shape, dtype)

    def bitcast(self, dtype: torch.dtype) -> Value:
        """The last dimension grows or shrinks with the element's size."""
        if dtype == self.dtype or torch.bool in (dtype, self.dtype):
            wanted = torch.uint8 if dtype == torch.bool else dtype
            same = self.to(torch.uint8) if self.dtype == torch.bool else self
            return self if dtype == self.dtype else same.bitcast(wanted).to(dtype)
        if dtype.itemsize == self.dtype.itemsize:
            return self.graph.emit("bitcast_convert", [self], self.shape, dtype)
        *rest, last = self.shape
        shape = (*rest, last * self.dtype.itemsize // dtype.itemsize)
        if shape[-1] > last:
            parts = (*self.shape, shape[-1] // last)
            return self.graph.emit("bitcast_convert", [self], parts, dtype).reshape(shape)
        grouped = self.reshape((*shape, last // shape[-1]))
        return self.graph.emit("bitcast_convert", [grouped], shape, dtype)

    def widened(self) -> Value:
        """PyTorch computes each operator on 16-bit floats in f32."""
        return self.to(torch.float32) if self.dtype.is_floating_point else self

    def reshape(self, shape: Sequence[int]) -> Value:
        if tuple(shape) == self.shape:
            return self
        return self.graph.emit("reshape", [self], shape, self.dtype)

    def broadcast(self, shape: Sequence[int], dims: Iterable[int] | None = None) -> Value:
        """`dims` says where each dimension goes; by default they go last."""
        if tuple(shape) == self.shape and dims is None:
            return self
        placed = range(len(shape) - self.rank, len(shape)) if dims is None else dims
        properties = f"broadcast_dimensions = {array(placed)}"
        result = self.graph.emit("broadcast_in_dim", [self], shape, self.dtype, properties)
        if dims is None and len(shape) == self.rank:
            self.graph.expanded[result] = self
        return result

    def permute(self, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return self
        shape = [self.shape[dim] for dim in order]
        properties = f"permutation = {array(order)}"
        return self.graph.emit("transpose", [self], shape, self.dtype, properties)

    def slice(self, dim: int, start: int, stop: int, step: int = 1) -> Value:
        def along(others: Sequence[int], value: int) -> Shape:
            return (*others[:dim], value, *others[dim + 1 :])

        shape = along(self.shape, len(range(start, stop, step)))
        if shape == self.shape:
            return self
        properties = (
            f"start_indices = {array(along([0] * self.rank, start))}, "
            f"limit_indices = {array(along(self.shape, max(start, stop)))}, "
            f"strides = {array(along([1] * self.rank, step))}"
        )
        return self.graph.emit("slice", [self], shape, self.dtype, properties)

    def update(self, part: Value, starts: Sequence[int]) -> Value:
        offsets = [self.graph.full((), start, torch.int64) for start in starts]
        operands = [self, part.to(self.dtype), *offsets]
        return self.graph.emit("dynamic_update_slice", operands, self.shape, self.dtype)

    def pad(
        self,
        low: Sequence[int],
        high: Sequence[int],
        value: Value | Scalar,
        gaps: Sequence[int] = (),
    ) -> Value:
        gaps = gaps or [0] * self.rank
        rows = zip(low, self.shape, high, gaps, strict=True)
        shape = [before + n + after + (n - 1) * gap for before, n, after, gap in rows]
        properties = (
            f"edge_padding_low = {array(low)}, edge_padding_high = {array(high)}, "
            f"interior_padding = {array(gaps)}"
        )
        filler = self.graph.full((), value, self.dtype)
        return self.graph.emit("pad", [self, filler], shape, self.dtype, properties)

    def reverse(self, dims: Iterable[int]) -> Value:
        properties = f"dimensions = {array(dims)}"
        return self.graph.emit("reverse", [self], self.shape, self.dtype, properties)

    def apply(self, op: str, *others: Value | Scalar) -> Value:
        operands = self._align(*others)
        return self.graph.emit(op, operands, operands[0].shape, self.dtype)

    def compare(self, direction: str, other: Value | Scalar, *, total_order: bool = False) -> Value:
        operands = self._align(other)
        properties = f"comparison_direction = #stablehlo<comparison_direction {direction}>"
        properties += ", compare_type = #stablehlo<comparison_type TOTALORDER>" * total_order
        return self.graph.emit("compare", operands, operands[0].shape, torch.bool, properties)

    def where(self, condition: Value, other: Value | Scalar) -> Value:
        """This value where the condition holds, and `other` elsewhere."""
        operands = self.broadcast(broadcast_shape(self, condition))._align(other)
        shape = operands[0].shape
        choice = condition.to(torch.bool).broadcast(shape)
        return self.graph.emit("select", [choice, *operands], shape, self.dtype)

    def like(self, other: Value | Scalar) -> Value:
        if isinstance(other, Value):
            return other.to(self.dtype)
        return self.graph.full((), other, self.dtype)

    def _align(self, *others: Value | Scalar) -> list[Value]:
        shape = broadcast_shape(self, *(other for other in others if isinstance(other, Value)))
        return [
            other.to(self.dtype).broadcast(shape)
            if isinstance(other, Value)
            else self.graph.full(shape, other, self.dtype)
            for other in (self, *others)
        ]

    def reduce(self, op: str, dims: Iterable[int], *, keep: bool = True) -> Value:
        """`keep` makes the reduced dimensions stay, with one element."""
        reduced = sorted({self.axis(dim) for dim in dims} if self.rank else ())
        kept = [extent for dim, extent in enumerate(self.shape) if dim not in reduced]
        init = self.graph.full((), identity_of(op, self.dtype), self.dtype)
        result = self.graph.emit(
            "reduce", [self, init], kept, self.dtype,
            f"dimensions = {array(reduced)}", combiner_region(op, self.dtype),
        )  # fmt: skip
        ones = [1 if d in reduced else n for d, n in enumerate(self.shape)]
        return result.reshape(ones) if keep else result

    def reduce_window(self, op: str, window: Window) -> Value:
        init = self.graph.full((), identity_of(op, self.dtype), self.dtype)
        window, region = window.of_rank(self.rank), combiner_region(op, self.dtype)
        shape = window.positions(self.shape)
        return self.graph.emit(
            "reduce_window", [self, init], shape, self.dtype, window.properties(), region
        )

    def __add__(self, other: Value | Scalar) -> Value:
        return self.apply("add", other)

    def __sub__(self, other: Value | Scalar) -> Value:
        return self.apply("subtract", other)

    def __mul__(self, other: Value | Scalar) -> Value:
        return self.apply("multiply", other)

    def __truediv__(self, other: Value | Scalar) -> Value:
        return self.apply("divide", other)

    def __and__(self, other: Value | Scalar) -> Value:
        return self.apply("and", other)

    def __or__(self, other: Value | Scalar) -> Value:
        return self.apply("or", other)

    def is_nan(self) -> Value:
        return self.compare("NE", self)

    def scaled(self, factor: Value | Scalar) -> Value:
        return self if factor == 1 else self * factor


@dataclass(frozen=True)
class Window:
    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    low: Sequence[int]
    high: Sequence[int]

    def of_rank(self, rank: int) -> Window:
        """The window that slides along the last dimensions of so many."""
        ones, zeros = ([fill] * (rank - len(self.sizes)) for fill in (1, 0))
        factors = ([*ones, *given] for given in (self.sizes, self.strides, self.dilations))
        return Window(*factors, *([*zeros, *edge] for edge in (self.low, self.high)))

    def properties(self) -> str:
        """Without dilation, they suit `select_and_scatter` too."""
        dilations = f"window_dilations = {array(self.dilations)}, " * any(
            d > 1 for d in self.dilations
        )
        return (
            f"window_dimensions = {array(self.sizes)}, window_strides = {array(self.strides)}, "
            f"{dilations}padding = {pairs(self.low, self.high)}"
        )

    def positions(self, extents: Sequence[int]) -> Shape:
        rows = zip(
            extents, self.sizes, self.strides, self.dilations, self.low, self.high, strict=True
        )
        return tuple(
            (low + extent + high - (size - 1) * dilation - 1) // stride + 1
            for extent, size, stride, dilation, low, high in rows
        )


def broadcast_shape(*values: Value) -> Shape:
    rank = max(value.rank for value in values)
    columns = zip(*((1,) * (rank - value.rank) + value.shape for value in values), strict=True)
    return tuple(next((extent for extent in column if extent != 1), 1) for column in columns)


def concatenate(values: Sequence[Value], dim: int) -> Value:
    if len(values) == 1:
        return values[0]
    shape = list(values[0].shape)
    shape[dim] = sum(value.shape[dim] for value in values)
    graph, dtype = values[0].graph, values[0].dtype
    return graph.emit("concatenate", values, shape, dtype, f"dimension = {dim} : i64")


def dot(
    a: Value, b: Value, dtype: torch.dtype, contracted: tuple[int, int], batch: Sequence[int] = ()
) -> Value:
    """The result has the batch dimensions, then the others of `a`, then the others of `b`."""
    left, right = a.axis(contracted[0]), b.axis(contracted[1])
    shape = [a.shape[dim] for dim in batch]
    for value, summed in ((a, left), (b, right)):
        shape += [n for dim, n in enumerate(value.shape) if dim != summed and dim not in batch]
    properties = (
        f"dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = {list(batch)}, "
        f"rhs_batching_dimensions = {list(batch)}, lhs_contracting_dimensions = [{left}], "
        f"rhs_contracting_dimensions = [{right}]>"
    )
    return a.graph.emit("dot_general", [a, b], shape, dtype, properties)

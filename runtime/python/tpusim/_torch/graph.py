"""Writes StableHLO text, with NumPy's broadcasting."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch

Shape = tuple[int, ...]
Scalar = bool | int | float

_TYPE_NAMES = {
    torch.bool: "i1",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "ui8",
    torch.uint16: "ui16",
    torch.uint32: "ui32",
    torch.uint64: "ui64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
}


class Unsupported(Exception):
    """Says what cannot be lowered; the importer adds the operator and its place."""


def tensor_type(shape: Sequence[int], dtype: torch.dtype) -> str:
    if dtype not in _TYPE_NAMES:
        advice = "; convert the model and its inputs with .float()"
        raise Unsupported(f"unsupported type {dtype}{advice if dtype == torch.float64 else ''}")
    return f"tensor<{''.join(f'{extent}x' for extent in shape)}{_TYPE_NAMES[dtype]}>"


def quoted(text: str) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text.encode())
    return f'"{"".join(plain)}"'


def array(numbers: Iterable[int]) -> str:
    listed = ", ".join(map(str, numbers))
    return f"array<i64: {listed}>" if listed else "array<i64>"


def pairs(low: Sequence[int], high: Sequence[int]) -> str:
    rows = [list(pair) for pair in zip(low, high, strict=True)]
    return f"dense<{rows}> : tensor<{len(rows)}x2xi64>"


class Graph:
    """The body of a function. Ops take the location that is current."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.location = "unknown"

    def emit(
        self, op: str, operands: Sequence[Value], shape: Sequence[int], dtype: torch.dtype,
        properties: str = "", region: str = "",
    ) -> Value:  # fmt: skip
        result = Value(self, f"%{len(self.lines)}", tuple(shape), dtype)
        self.lines.append(
            f'{result.name} = "{op if "." in op else "stablehlo." + op}"'
            f"({', '.join(operand.name for operand in operands)})"
            f"{f' <{{{properties}}}>' if properties else ''}{region} : "
            f"({', '.join(operand.type for operand in operands)}) -> {result.type} "
            f"loc({self.location})"
        )
        return result

    def full(self, shape: Sequence[int], value: Scalar, dtype: torch.dtype) -> Value:
        literal = f"dense<{_literal(value, dtype)}> : {tensor_type(shape, dtype)}"
        return self.emit("constant", [], shape, dtype, f"value = {literal}")

    def iota(self, shape: Sequence[int], dim: int, dtype: torch.dtype = torch.int32) -> Value:
        return self.emit("iota", [], shape, dtype, f"iota_dimension = {dim} : i64")


def _literal(value: Scalar, dtype: torch.dtype) -> str:
    if dtype == torch.bool:
        return str(bool(value)).lower()
    bits = 8 * dtype.itemsize
    if dtype.is_floating_point:
        rounded = torch.tensor(float(value), dtype=torch.float64, device="cpu").to(dtype)
        pattern = rounded.view(torch.int32 if bits == 32 else torch.int16)
        return f"0x{int(pattern) % 2**bits:0{bits // 4}X}"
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
        return self.graph.emit("convert", [self], self.shape, dtype)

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
        return self.graph.emit("broadcast_in_dim", [self], shape, self.dtype, properties)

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

    def pad(self, low: Sequence[int], high: Sequence[int], value: Scalar) -> Value:
        shape = [sum(parts) for parts in zip(low, self.shape, high, strict=True)]
        properties = (
            f"edge_padding_low = {array(low)}, edge_padding_high = {array(high)}, "
            f"interior_padding = {array([0] * self.rank)}"
        )
        filler = self.graph.full((), value, self.dtype)
        return self.graph.emit("pad", [self, filler], shape, self.dtype, properties)

    def reverse(self, dims: Iterable[int]) -> Value:
        properties = f"dimensions = {array(dims)}"
        return self.graph.emit("reverse", [self], self.shape, self.dtype, properties)

    def apply(self, op: str, *others: Value | Scalar) -> Value:
        operands = self._align(*others)
        return self.graph.emit(op, operands, operands[0].shape, self.dtype)

    def compare(self, direction: str, other: Value | Scalar) -> Value:
        operands = self._align(other)
        properties = f"comparison_direction = #stablehlo<comparison_direction {direction}>"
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

    def reduce(self, op: str, dims: Iterable[int]) -> Value:
        """The reduced dimensions stay, with one element."""
        reduced = sorted({self.axis(dim) for dim in dims} if self.rank else ())
        kept = [extent for dim, extent in enumerate(self.shape) if dim not in reduced]
        init = self.graph.full((), identity_of(op, self.dtype), self.dtype)
        result = self.graph.emit(
            "reduce", [self, init], kept, self.dtype,
            f"dimensions = {array(reduced)}", combiner_region(op, self.dtype),
        )  # fmt: skip
        return result.reshape([1 if d in reduced else n for d, n in enumerate(self.shape)])

    def reduce_window(self, op: str, window: Window) -> Value:
        """The window slides along the last dimensions."""
        ones, zeros = ([fill] * (self.rank - len(window.sizes)) for fill in (1, 0))
        properties = (
            f"window_dimensions = {array([*ones, *window.sizes])}, "
            f"window_strides = {array([*ones, *window.strides])}, "
            f"window_dilations = {array([*ones, *window.dilations])}, "
            f"padding = {pairs([*zeros, *window.low], [*zeros, *window.high])}"
        )
        init = self.graph.full((), identity_of(op, self.dtype), self.dtype)
        shape = (*self.shape[: len(ones)], *window.positions(self.shape[len(ones) :]))
        return self.graph.emit(
            "reduce_window",
            [self, init],
            shape,
            self.dtype,
            properties,
            combiner_region(op, self.dtype),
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

    def scaled(self, factor: Scalar) -> Value:
        return self if factor == 1 else self * factor


@dataclass(frozen=True)
class Window:
    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    low: Sequence[int]
    high: Sequence[int]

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

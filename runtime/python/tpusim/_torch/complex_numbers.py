"""Operators on complex64, and Fourier transforms. tpuc splits such tensors into their parts."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch

from tpusim._torch.graph import Graph, Scalar, Unsupported, Value, array, concatenate
from tpusim._torch.lowering import LOWERINGS, lower
from tpusim._torch.registry import Call, Lowering, lowers, registering

# The ordinary lowerings of these operators are right for complex numbers too. Many others would
# take a complex type for an integer one.
_ORDINARY = frozenset([
    "_assert_tensor_metadata", "_to_copy", "_unsafe_view", "acos", "acosh", "add", "addcdiv",
    "addcmul", "addmm", "alias", "asin", "asinh", "atan", "atanh", "baddbmm", "bmm", "cat", "clone",
    "constant_pad_nd", "contiguous", "copy", "cos", "cosh", "cumprod", "cumsum", "detach",
    "diagonal", "diff", "div", "dot", "embedding", "empty", "empty_like", "eq", "exp", "expand",
    "expand_as", "expm1", "fill", "flatten", "flip", "full", "full_like", "gather", "index",
    "index_add", "index_copy", "index_put", "index_select", "lift_fresh_copy", "linear", "log",
    "log1p", "masked_fill", "matmul", "mean", "mm", "mul", "mv", "ne", "neg", "new_ones",
    "new_zeros", "ones", "ones_like", "permute", "pow", "prod", "reciprocal", "repeat", "reshape",
    "rsqrt", "rsub", "scalar_tensor", "select", "select_scatter", "sigmoid", "sin", "sinh", "slice",
    "slice_scatter", "split", "split_with_sizes", "sqrt", "squeeze", "sub", "sum", "t", "tan",
    "tanh", "to", "transpose", "type_as", "unflatten", "unfold", "unsqueeze", "view", "view_as",
    "where", "zeros", "zeros_like", "col2im", "diagonal_scatter", "im2col", "pad", "roll",
    "unfold_backward", *(f"{kind}_pad{rank}d{gradient}" for kind in ("reflection", "replication")
                         for rank in (1, 2, 3) for gradient in ("", "_backward")),
])  # fmt: skip
_MOST_FFT_DIMS = 3
_Function = TypeVar("_Function", bound=Callable[..., Any])

# These take the place of the ordinary lowerings, where an operand or a result is complex.
OPERATORS: dict[Any, Lowering] = {}


def _lowers(*names: str) -> Callable[[_Function], _Function]:
    return registering(OPERATORS, *names)


def replaces_lowering(op: Any, args: Sequence[Any]) -> bool:
    """Whether one of `OPERATORS` is for this call, whose arguments are PyTorch's."""
    return op in OPERATORS and (
        op._opname in ("complex", "polar", "_fft_r2c")
        or any(isinstance(x, torch.Tensor) and x.is_complex() for x in args)
    )


def can_lower(op: Any) -> bool:
    reinterprets = op is torch.ops.aten.view.dtype
    return op in OPERATORS or (op in LOWERINGS and op._opname in _ORDINARY and not reinterprets)


def lower_complex(
    graph: Graph, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], examples: Sequence[Any]
) -> list[Value | None]:
    """Like `lower`, for an operator that takes or gives a complex tensor."""
    if not can_lower(op):
        raise Unsupported(
            f"unsupported operator {op} on complex numbers; use their real and imaginary parts"
        )
    return lower(graph, op, args, kwargs, examples, OPERATORS.get(op))


def _to_real(op: str, z: Value) -> Value:
    return z.graph.emit(op, [z], z.shape, torch.float32)


for _name in ("real", "imag", "abs"):
    _lowers(_name)(lambda _, z, op=_name: _to_real(op, z))
_lowers("_conj", "conj", "conj_physical", "_conj_physical")(lambda _, z: z.apply("chlo.conj"))
_lowers("resolve_conj", "resolve_neg")(lambda _, z: z)
_lowers("sgn")(lambda _, z: z.apply("sign"))
_lowers("isnan")(lambda _, z: z.is_nan())
_lowers("angle")(lambda _, z: _to_real("imag", z).apply("atan2", _to_real("real", z)))


@_lowers("complex")
def _complex(call: Call, real: Value, imag: Value) -> Value:
    parts = [part.broadcast(call.shape) for part in (real, imag)]
    return call.graph.emit("complex", parts, call.shape, call.dtype)


@_lowers("polar")
def _polar(call: Call, radius: Value, angle: Value) -> Value:
    return _complex(call, radius * angle.apply("cosine"), radius * angle.apply("sine"))


def from_pairs(x: Value) -> Value:
    parts = [x.slice(x.rank - 1, i, i + 1).reshape(x.shape[:-1]) for i in (0, 1)]
    return x.graph.emit("complex", parts, x.shape[:-1], torch.complex64)


def to_pairs(z: Value) -> Value:
    parts = [_to_real(part, z).reshape((*z.shape, 1)) for part in ("real", "imag")]
    return concatenate(parts, z.rank)


_lowers("view_as_complex", "view_as_complex_copy")(lambda _, x: from_pairs(x))
_lowers("view_as_real", "view_as_real_copy")(lambda _, z: to_pairs(z))


@lowers("fft_rfftfreq")
def _real_frequencies(call: Call, n: int, d: float = 1, **_: Any) -> Value:
    return call.graph.iota(call.shape, 0).to(torch.float32) * _step_of(n, d)


@lowers("fft_fftfreq")
def _frequencies(call: Call, n: int, d: float = 1, **_: Any) -> Value:
    k = call.graph.iota(call.shape, 0)
    return k.where(k.compare("LT", (n + 1) // 2), k - n).to(torch.float32) * _step_of(n, d)


def _step_of(n: int, spacing: float) -> float:
    return 1 / (n * spacing) if n * spacing else math.copysign(math.inf, spacing)


def _fft(kind: str, x: Value, dims: Sequence[int], last_length: int) -> Value:
    """StableHLO transforms the last dimensions. The last of `dims` is the one that is halved."""
    order = [*(d for d in range(x.rank) if d not in dims), *dims]
    x = x.permute(order)
    lengths = [*x.shape[x.rank - len(dims) : -1], last_length]
    shape = (*x.shape[:-1], last_length // 2 + 1 if kind == "RFFT" else last_length)
    properties = f"fft_type = #stablehlo<fft_type {kind}>, fft_length = {array(lengths)}"
    dtype = torch.float32 if kind == "IRFFT" else torch.complex64
    result = x.graph.emit("fft", [x], shape, dtype, properties)
    return result.permute([order.index(d) for d in range(x.rank)])


def _complex_fft(kind: str, z: Value, dims: Sequence[int]) -> Value:
    for first in range(0, len(dims), _MOST_FFT_DIMS):
        some = dims[first : first + _MOST_FFT_DIMS]
        z = _fft(kind, z, some, z.shape[some[-1]])
    return z


def _normalized(x: Value, normalization: int, count: int, *, is_inverse: bool) -> Value:
    """PyTorch divides by 1, by the root of the count or by the count. StableHLO's inverse
    transforms have divided by the count already."""
    factor: Scalar = count ** (is_inverse - normalization / 2)
    if not x.dtype.is_complex or factor == 1:
        return x.scaled(factor)
    parts = [_to_real(part, x) * factor for part in ("real", "imag")]
    return x.graph.emit("complex", parts, x.shape, x.dtype)


@_lowers("_fft_c2c")
def _transform(_: Call, z: Value, dim: Sequence[int], normalization: int, forward: bool) -> Value:
    result = _complex_fft("FFT" if forward else "IFFT", z, dim)
    count = math.prod(z.shape[d] for d in dim)
    return _normalized(result, normalization, count, is_inverse=not forward)


@_lowers("_fft_r2c")
def _transform_real(
    _: Call, x: Value, dim: Sequence[int], normalization: int, onesided: bool
) -> Value:
    half = _fft("RFFT", x, dim[-1:], x.shape[dim[-1]]) if onesided else x.to(torch.complex64)
    result = _complex_fft("FFT", half, dim[:-1] if onesided else dim)
    return _normalized(result, normalization, math.prod(x.shape[d] for d in dim), is_inverse=False)


@_lowers("_fft_c2r")
def _transform_to_real(
    call: Call, z: Value, dim: Sequence[int], normalization: int, last_dim_size: int
) -> Value:
    half = _complex_fft("IFFT", z.slice(dim[-1], 0, last_dim_size // 2 + 1), dim[:-1])
    result = _fft("IRFFT", half, dim[-1:], last_dim_size)
    return _normalized(
        result, normalization, math.prod(call.shape[d] for d in dim), is_inverse=True
    )
